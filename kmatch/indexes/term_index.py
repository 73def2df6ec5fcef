"""BM25 over the terms of passages, in arrays that can be saved and memory-mapped."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Self

import numpy as np

from kmatch.indexes import bm25
from kmatch.indexes.terms import Terms


@dataclasses.dataclass(frozen=True)
class TermIndex:
    """An inverted index. The postings of term t run from `starts[t]` to `starts[t + 1]`."""

    names: np.ndarray  # The terms in UTF-8, with a line break between each two.
    rarities: np.ndarray  # [terms]
    starts: np.ndarray  # [terms + 1]
    holders: np.ndarray  # [postings]: the passage that holds the term
    weights: np.ndarray  # [postings]: how much of the term's rarity the passage earns, below 1
    lengths: np.ndarray  # [passages]: how many terms each has
    mean_length: np.ndarray  # []
    fitted_size: np.ndarray  # []: the number of passages that the statistics were fitted on

    @classmethod
    def of(
        cls, passages: Iterable[str], are_parts: np.ndarray, terms: Terms, earlier: Self | None
    ) -> Self:
        """Indexes the passages. Any `earlier` index lends its rarities and its mean length.

        Those that `are_parts` of others count as having the mean length, and gain nothing by
        being short.
        """
        ids: dict[str, int] = {}
        numbered = [[ids.setdefault(term, len(ids)) for term in terms(text)] for text in passages]
        lengths = np.array(list(map(len, numbered)), np.int32)
        counts = bm25.count_matrix(numbered, len(ids)).T.tocsr()  # [terms, passages]
        counts.sum_duplicates()
        size = earlier.fitted_size if earlier else np.array(len(lengths))
        rarities = bm25.rarity(np.minimum(np.diff(counts.indptr), size), int(size)).astype("f")
        mean_length = (
            earlier.mean_length if earlier else np.array(max(lengths[~are_parts].mean(), 1.0))
        )
        if earlier:
            before = np.array([earlier.ids.get(term, -1) for term in ids], np.int64)
            rarities[before >= 0] = earlier.rarities[before[before >= 0]]
        halfway = bm25.saturation(np.where(are_parts, mean_length, lengths), float(mean_length))[
            counts.indices
        ]
        weights = (counts.data / (counts.data + halfway)).astype(np.float32)
        names = np.frombuffer("\n".join(ids).encode(), np.uint8)
        postings = counts.indptr, counts.indices, weights
        return cls(names, rarities, *postings, lengths, mean_length, size)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {term: at for at, term in enumerate(self.names.tobytes().decode().split())}

    @property
    def unseen_rarity(self) -> float:
        return float(bm25.rarity(np.array(0), int(self.fitted_size)))

    def scores(self, weighted: Iterable[tuple[int, float]]) -> np.ndarray:
        """Returns `float32[passages]` scores for a query's terms, each an id and a weight."""
        scores = np.zeros(len(self.lengths), np.float32)
        for term, weight in weighted:
            postings = slice(self.starts[term], self.starts[term + 1])
            scores[self.holders[postings]] += np.float32(weight) * self.weights[postings]
        return scores
