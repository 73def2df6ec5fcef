"""Ranking metrics that equal trec_eval's without ties, and never depend on the order of rows.

Benchmark files often list right answers first, so breaking ties by position would reward a
constant scorer. Here a metric is its exact mean over every order of the tied candidates.
"""

import numpy as np
import scipy  # SciPy loads a submodule on its first use, which keeps this import cheap.
from numpy.typing import ArrayLike

from kmatch.metrics.pointwise import Metrics, mean_or_none

QUERY_RULES = ("answerable", "mixed", "all")
NDCG_DEPTH = 10


def ranking_metrics(
    labels: ArrayLike, scores: ArrayLike, groups: ArrayLike, queries: str = "answerable"
) -> Metrics:
    """Returns MAP, MRR, nDCG@10 and P@1. They are None if no query counts or a score is NaN.

    Args:
        labels: [pairs], grades from 0. Above 0 is a right answer, and the grade is its gain.
        scores: [pairs], higher for a better match.
        groups: [pairs], the integer id of each pair's query, in any order.
        queries: Which to count: `answerable` (with a right answer), `mixed` (with a right and a
            wrong one) or `all` (where one with no right answer scores 0).
    """
    values = query_metrics(labels, scores, groups, queries)
    return {
        **{name: mean_or_none(by_query) for name, by_query in values.items()},
        "queries": len(values["map"]),
        "total_queries": len(np.unique(groups)),
        "ranking_queries": queries,
        "pairs": np.size(scores),
    }


def query_metrics(
    labels: ArrayLike, scores: ArrayLike, groups: ArrayLike, queries: str = "answerable"
) -> dict[str, np.ndarray]:
    """Returns each metric's value for each query that counts, in the order of the queries' ids."""
    if queries not in QUERY_RULES:
        raise ValueError(f"`queries` must be one of {QUERY_RULES}. Received: {queries!r}")
    scores = np.asarray(scores, np.float64)
    rankings = _Rankings(np.asarray(labels, np.float64), scores, np.asarray(groups))
    values = {
        "map": rankings.average_precision(),
        "mrr": rankings.reciprocal_rank(),
        f"ndcg@{NDCG_DEPTH}": rankings.ndcg(NDCG_DEPTH),
        "p@1": rankings.precision_at_1(),
    }
    counted, is_broken = rankings.select(queries), np.isnan(scores).any()
    return {name: np.where(is_broken, np.nan, value[counted]) for name, value in values.items()}


def listwise_loss(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> float:
    """Returns the cross-entropy of each query's grades and softmax, at the best temperature."""
    order = np.argsort(groups, kind="stable")
    queries, grades = _Segments(groups[order]), labels[order]
    shares = _divide(grades, queries.spread(queries.sum(grades)))
    scores = scores[order].astype(np.float64) / (np.std(scores) or 1)
    scores -= queries.spread(np.maximum.reduceat(scores, queries.starts))

    def loss(sharpness: float) -> float:
        log_totals = queries.spread(np.log(queries.sum(np.exp(scores * sharpness))))
        return shares @ (log_totals - scores * sharpness) / max(shares.sum(), 1)

    return float(scipy.optimize.minimize_scalar(loss, bounds=(0, 50)).fun)


class _Segments:
    """Splits sorted rows into segments of consecutive rows that agree on every key."""

    def __init__(self, *keys: np.ndarray) -> None:
        opens_segment = np.ones(len(keys[0]), bool)
        opens_segment[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
        self.starts = np.flatnonzero(opens_segment)  # [segments]
        self.segment_of_row = np.cumsum(opens_segment) - 1  # [rows]
        self.sizes = np.bincount(self.segment_of_row)  # [segments]
        self.offsets = np.arange(len(opens_segment)) - self.starts[self.segment_of_row]  # [rows]

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Adds up `[rows]` values within each segment, which gives `[segments]`."""
        return np.bincount(self.segment_of_row, values)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Repeats each of `[segments]` values for its rows, which gives `[rows]`."""
        return values[self.segment_of_row]


class _Rankings:
    """Holds every query's candidates end to end, best first. Each metric returns `[queries]`.

    A row stands for a place in a ranking, which any member of its tie is equally likely to fill.
    A tie may have just one member.
    """

    def __init__(self, grades: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> None:
        # Sorting by grade last makes even the rounding errors independent of row order.
        order = np.lexsort((grades, -scores, groups))
        grades, scores, groups = grades[order], scores[order], groups[order]
        is_right = grades > 0
        self.queries = queries = _Segments(groups)
        self.ties = ties = _Segments(groups, scores)
        self.right_in_query = queries.sum(is_right)  # [queries]

        # The other arrays have a value for each place in a ranking.
        self.rank = queries.offsets + 1
        self.tie_size = ties.spread(ties.sizes)
        self.right_in_tie = ties.spread(ties.sum(is_right))
        self.chance_right = self.right_in_tie / self.tie_size
        self.expected_grade = ties.spread(ties.sum(grades) / ties.sizes)
        self.ideal_grade = grades[np.lexsort((-grades, groups))]
        right_before: np.ndarray = is_right.cumsum() - is_right
        self.right_above_tie = (
            right_before[ties.spread(ties.starts)] - right_before[queries.spread(queries.starts)]
        )

    def select(self, rule: str) -> np.ndarray:
        """Returns a mask of the queries that count under one of `QUERY_RULES`."""
        has_right = self.right_in_query > 0
        has_wrong = self.right_in_query < self.queries.sizes
        everything = np.ones_like(has_right)
        return {"answerable": has_right, "mixed": has_right & has_wrong, "all": everything}[rule]

    def average_precision(self) -> np.ndarray:
        # Given a right answer at this place, the tie's other ones fall evenly on its other places.
        chance_other_right = _divide(self.right_in_tie - 1, self.tie_size - 1)
        right_so_far = self.right_above_tie + self.ties.offsets * chance_other_right + 1
        precisions = self.queries.sum(self.chance_right * right_so_far / self.rank)
        return _divide(precisions, self.right_in_query)

    def reciprocal_rank(self) -> np.ndarray:
        # The first right answer is at a place if the tie's other right ones all come below it.
        right, size = self.right_in_tie, self.tie_size
        below = size - self.ties.offsets - 1
        possible = (self.right_above_tie == 0) & (right > 0) & (below >= right - 1)
        right, size, below = right[possible], size[possible], below[possible]
        chance_first = np.zeros(len(possible))
        chance_first[possible] = np.exp(_log_choose(below, right - 1) - _log_choose(size, right))
        return self.queries.sum(chance_first / self.rank)

    def ndcg(self, depth: int) -> np.ndarray:
        discount = (self.rank <= depth) / np.log2(self.rank + 1)
        gain = self.queries.sum(self.expected_grade * discount)
        return _divide(gain, self.queries.sum(self.ideal_grade * discount))

    def precision_at_1(self) -> np.ndarray:
        return self.chance_right[self.queries.starts]


def _divide(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Divides element by element, and gives 0 where the divisor is 0."""
    return np.divide(parts, wholes, out=np.zeros(len(parts)), where=wholes > 0)


def _log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Returns the log of the binomial coefficient, since the coefficient itself can overflow."""
    log_gamma = scipy.special.gammaln
    return log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(n - k + 1)
