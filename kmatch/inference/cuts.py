"""Counts the texts that are too long for a model to read whole, and tells the user once."""

import contextlib
import contextvars
import functools
import logging
from collections.abc import Iterator, Sequence

import numpy as np

from kmatch.evaluation.summaries import describe_cuts
from kmatch.inference.runtime import Runtime

_SPECIAL_TOKENS = 2  # A transformer reads this many around a text, and one more between two.
_PROBE = "a " * 8200  # No model may read more tokens than this has.

# For each kind of input and limit, the hashes of the inputs that were cut.
_cut: contextvars.ContextVar[dict[tuple[str, int], set[int]]] = contextvars.ContextVar("cut")

log = logging.getLogger(__name__)


@contextlib.contextmanager
def reporting_cuts() -> Iterator[None]:
    """Warns at the end of how many different texts were cut. Only the outermost use warns."""
    if _cut.get(None) is not None:
        yield
        return
    token = _cut.set({})
    try:
        yield
        for (kind, limit), hashes in _cut.get().items():
            log.warning(describe_cuts(len(hashes), kind, limit))
    finally:
        _cut.reset(token)


class TokenLimit:
    """Finds the inputs that exceed a model's limit. It tokenizes only those that could.

    Args:
        runtime: The model's runtime.
        is_transformer: Whether special tokens take up some of the limit.
    """

    def __init__(self, runtime: Runtime, is_transformer: bool) -> None:
        self._runtime, self._specials = runtime, _SPECIAL_TOKENS * is_transformer

    @functools.cached_property
    def tokens(self) -> int:
        """The limit. An export does not state it, but its tokenizer shows it."""
        return len(self._runtime.tokenize([_PROBE]).token_ids)

    def exceeded(self, *sides: Sequence[str]) -> np.ndarray:
        """Returns `bool[rows]`: whether a row's texts, read as one sequence, are too long."""
        rows = list(zip(*sides, strict=True))
        room = self.tokens - self._specials - (len(sides) - 1)
        # A token covers at least one byte, though a tokenizer may put a space before a text.
        sizes = [sum(len(text.encode(errors="ignore")) + 1 for text in row) for row in rows]
        long, is_cut = np.flatnonzero(np.array(sizes, int) > room), np.zeros(len(rows), bool)
        if len(long):
            places: dict[str, int] = {}
            at = [[places.setdefault(text, len(places)) for text in rows[row]] for row in long]
            batch = self._runtime.tokenize(list(places))
            lengths = np.diff(batch.row_splits) + batch.truncated
            is_cut[long] = lengths[at].sum(axis=1) > room
        return is_cut

    def note(self, *sides: Sequence[str]) -> None:
        """Counts the rows that are too long towards the warning of `reporting_cuts`."""
        with reporting_cuts():
            for row in np.flatnonzero(self.exceeded(*sides)).tolist():
                key = ("text" if len(sides) == 1 else "pair", self.tokens)
                _cut.get().setdefault(key, set()).add(hash(tuple(side[row] for side in sides)))
