"""Chooses each row's match from scored pairs of distinct texts."""

import dataclasses

import numpy as np
import scipy

_MOST_COPIES = 50  # A row is offered at most this many copies of one candidate.


@dataclasses.dataclass(frozen=True)
class Offers:
    """Holds scored pairs of a query and a candidate, and the rows that have each text."""

    pairs: np.ndarray  # [pairs, 2]
    scores: np.ndarray  # [pairs]
    rows_a: list[list[int]]
    rows_b: list[list[int]]
    many_to_one: bool

    def accepted(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the `[links, 2]` rows that match, and their scores."""
        good = self.pairs[self.scores >= threshold], self.scores[self.scores >= threshold]
        if self.many_to_one:
            firsts = [rows[:1] for rows in self.rows_b]
            return _between_rows(*best_of_each(*good, 1), self.rows_a, firsts)
        rows, scores = _between_rows(*good, self.rows_a, self.rows_b)
        chosen = _assigned(rows, scores - threshold)
        return rows[chosen], scores[chosen]

    def matched_share(self, threshold: float) -> float:
        """Returns how many links there are at `threshold`, as a share of the most possible."""
        size_a, size_b = (sum(map(len, rows)) for rows in (self.rows_a, self.rows_b))
        most = size_a if self.many_to_one else min(size_a, size_b)
        return len(self.accepted(threshold)[0]) / max(most, 1)


def best_of_each(pairs: np.ndarray, scores: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Keeps each query's `most` best pairs."""
    order = np.lexsort((-scores, pairs[:, 0]))
    queries = pairs[order, 0]
    kept = order[np.arange(len(order)) - np.searchsorted(queries, queries) < most]
    return pairs[kept], scores[kept]


def _between_rows(
    pairs: np.ndarray, scores: np.ndarray, rows_a: list[list[int]], rows_b: list[list[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Turns pairs of distinct texts into pairs of rows.

    Each copy of a query is offered a few copies of the candidate, starting at a different one.
    """
    found = [
        (row, rows_b[b][(number + offset) % len(rows_b[b])], at)
        for at, (a, b) in enumerate(pairs.tolist())
        for number, row in enumerate(rows_a[a])
        for offset in range(min(len(rows_b[b]), _MOST_COPIES))
    ]
    table = np.array(found, np.int64).reshape(-1, 3)
    return table[:, :2], scores[table[:, 2]]


def _assigned(pairs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Returns the indices of the pairs with the largest total gain that share no row."""
    if not len(pairs):
        return np.empty(0, np.int64)
    (_, a), (_, b) = (np.unique(side, return_inverse=True) for side in pairs.T)
    rows, columns = a.max() + 1, b.max() + 1
    # Each row also has a column of its own, which stands for no match. Costs must be above zero.
    spare, no_match = np.arange(rows), gains.max() + 1.0
    costs = np.append(no_match - gains.astype(np.float64) - 1e-9, np.full(rows, no_match))
    graph = scipy.sparse.csr_array((costs, (np.append(a, spare), np.append(b, columns + spare))))
    chosen = scipy.sparse.csgraph.min_weight_full_bipartite_matching(graph)[1]
    return np.flatnonzero(chosen[a] == b)
