"""The lines in which the mine stage says what it read and what it found."""

import collections
import logging

log = logging.getLogger(__name__)


def log_line(heading: str, text: str) -> None:
    """Logs `text` after a heading that is padded, so that the lines align."""
    log.info("%-9s%s", f"{heading}:", text)


def list_reasons(verb: str, counts: collections.Counter[str]) -> str:
    """Returns a clause such as "; left out 3 (blank text)", or "" if every count is 0."""
    reasons = [f"{count:,} ({reason})" for reason, count in counts.most_common() if count]
    return f"; {verb} {', '.join(reasons)}" if reasons else ""
