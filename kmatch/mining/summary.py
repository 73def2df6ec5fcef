"""Logs what the mine stage read and what it found."""

import collections
import logging

from kmatch.mining.negatives import Group

log = logging.getLogger(__name__)


def log_line(heading: str, text: str) -> None:
    """Logs `text` after a heading that is padded, so that the lines align."""
    log.info("%-9s%s", f"{heading}:", text)


def log_split(split: str, groups: list[Group], passed_over: collections.Counter[str]) -> None:
    """Logs a split's counts, and warns of questions that have no negative."""
    right = sum(len(group.right) for group in groups)
    hard, random = sum(len(g.hard) for g in groups), sum(len(g.random) for g in groups)
    log_line(
        split.capitalize(),
        f"{len(groups):,} questions, {right:,} right answers, {hard:,} hard and {random:,} "
        f"random negatives{list_reasons('passed over', passed_over)}",
    )
    if bare := sum(not (group.hard or group.random) for group in groups):
        log_line("Warning", f"{bare:,} of the questions in {split} have no negative.")


def list_reasons(verb: str, counts: collections.Counter[str]) -> str:
    """Returns a clause such as "; left out 3 (blank text)", or "" if every count is 0."""
    reasons = [f"{count:,} ({reason})" for reason, count in counts.most_common() if count]
    return f"; {verb} {', '.join(reasons)}" if reasons else ""
