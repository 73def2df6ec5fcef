"""What `kmatch.dedupe` and `kmatch.link` return."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class ScoredPairs(NamedTuple):
    """Pairs of rows that were scored, and what was decided."""

    rows: np.ndarray  # [pairs, 2]
    scores: np.ndarray  # [pairs]
    is_match: np.ndarray  # [pairs]


class Doubt(NamedTuple):
    """A pair of rows that may be duplicates, but that were kept apart.

    Attributes:
        row_a: The index of the earlier row, from 0.
        row_b: The index of the later row.
        score: The model's score.
        reason: Why they were kept apart, such as "numbers or codes differ".
    """

    row_a: int
    row_b: int
    score: float
    reason: str


class Duplicate(NamedTuple):
    """A pair of rows that are duplicates.

    Attributes:
        row_a: The index of the earlier row, from 0.
        row_b: The index of the later row.
        score: The model's score, or None for copies, which are not scored.
    """

    row_a: int
    row_b: int
    score: float | None


@dataclasses.dataclass(frozen=True, repr=False)
class Duplicates:
    """The duplicates that `kmatch.dedupe` found.

    Attributes:
        clusters: An integer array with a number for each text. Duplicates share their number.
        threshold: The lowest score that counted as a duplicate.
        doubtful: The pairs to review by eye, as `(row_a, row_b, score, reason)` named tuples.

    Example:
        >>> texts = ["Where is my order?", "where is my ORDER?", "Can I pay by card?"]
        >>> clusters = kmatch.dedupe(texts).clusters
        >>> bool(clusters[0] == clusters[1])
        True
    """

    clusters: np.ndarray
    threshold: float
    doubtful: list[Doubt]
    shortlisted: ScoredPairs  # Its matches are the links between rows that are not copies.
    _copies: np.ndarray  # [pairs, 2]: the row that stands for a set of copies, and another of them

    def pairs(self) -> Iterator[Duplicate]:
        """Yields the pairs that link the duplicates: first the copies, then the others by score.

        One row stands for each set of copies. The set's other rows are paired with it alone, so
        n copies give n - 1 pairs.

        Yields:
            `(row_a, row_b, score)` named tuples.

        Example:
            >>> list(kmatch.dedupe(["Any news?", "any news?"]).pairs())
            [Duplicate(row_a=0, row_b=1, score=None)]
        """
        yield from (Duplicate(min(pair), max(pair), None) for pair in self._copies.tolist())
        rows, scores, is_match = self.shortlisted
        for pair, score in zip(rows[is_match].tolist(), scores[is_match].tolist(), strict=True):
            yield Duplicate(min(pair), max(pair), score)

    @property
    def kept_rows(self) -> np.ndarray:
        """The index of each cluster's first row, in order. Keeping these removes the duplicates."""
        return np.sort(np.unique(self.clusters, return_index=True)[1])

    @property
    def pair_count(self) -> int:
        """The number of pairs that `pairs` yields."""
        return len(self._copies) + int(self.shortlisted.is_match.sum())

    def __repr__(self) -> str:
        sizes = np.unique(self.clusters, return_counts=True)[1]
        return (
            f"{self.pair_count:,} duplicate pairs among {len(self.clusters):,} rows; "
            f"{sizes[sizes > 1].sum():,} rows are in {(sizes > 1).sum():,} clusters of two or "
            f"more, and the largest has {sizes.max(initial=0):,}"
        )


@dataclasses.dataclass(frozen=True, repr=False)
class Links:
    """The matches that `kmatch.link` found.

    Attributes:
        candidate_rows: An integer array with each record's match, as an index among the
            candidates, or -1 if it has none.
        scores: Each match's score, or NaN where there is none.
        threshold: The lowest score that counted as a match.

    Example:
        >>> kmatch.link(["Acme SR-1200 drill"], ["Bolt saw", "ACME drill sr1200"]).candidate_rows
        array([1])
    """

    candidate_rows: np.ndarray
    scores: np.ndarray
    threshold: float
    shortlisted: ScoredPairs

    def __repr__(self) -> str:
        return f"a match for {(self.candidate_rows >= 0).sum():,} of {len(self.scores):,} rows"
