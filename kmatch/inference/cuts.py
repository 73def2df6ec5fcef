"""Counts the texts that are too long for a model to read whole, and tells the user once."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator, Sequence

import numpy as np

from kmatch.evaluation.summaries import describe_cuts
from kmatch.inference.runtime import Runtime
from kmatch.tokenization.vocabulary import prompted

_SPECIAL_TOKENS = 2  # A transformer reads this many around a text, and one more between two.
_FEW_TOKENS, _MOST_TOKENS = 256, 8200  # No model may read as many as the second.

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
        prompts: What opens a text of side a and one of side b, which takes up some of it too.
    """

    def __init__(
        self, runtime: Runtime, is_transformer: bool, prompts: Sequence[str] = ("", "")
    ) -> None:
        self._prompts = prompts
        self._runtime, self._specials = runtime, _SPECIAL_TOKENS * is_transformer
        self._probed: dict[int, int] = {}

    def as_read(self, texts: list[str], side: str) -> list[str]:
        """Returns texts of the `side` a or b with any prompt, to pass to `exceeded` or `note`."""
        return prompted(texts, self._prompts, side)

    def tokens(self, up_to: int = _MOST_TOKENS) -> int:
        """Returns the limit, or `up_to` if that is lower. Only the tokenizer shows the limit."""
        if up_to not in self._probed:
            self._probed[up_to] = len(self._runtime.tokenize(["a " * up_to]).token_ids)
        return self._probed[up_to]

    def exceeded(self, *sides: Sequence[str]) -> np.ndarray:
        """Returns `bool[rows]`: whether a row's texts, read as one sequence, are too long."""
        rows = list(zip(*sides, strict=True))
        # A token covers at least one byte, though a tokenizer may put a space before a text.
        sizes = [sum(len(text.encode(errors="ignore")) + 1 for text in row) for row in rows]
        framing = self._specials + len(sides) - 1
        are_short = max(sizes, default=0) + framing <= _FEW_TOKENS
        room = self.tokens(_FEW_TOKENS if are_short else _MOST_TOKENS) - framing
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
                key = ("text" if len(sides) == 1 else "pair", self.tokens())
                _cut.get().setdefault(key, set()).add(hash(tuple(side[row] for side in sides)))
