"""Measures a search of a whole corpus exactly as trec_eval does."""

from collections.abc import Mapping

import numpy as np

from kmatch.metrics.ranking import NDCG_DEPTH

NDCG = f"ndcg@{NDCG_DEPTH}"
_RECALL_DEPTHS = (10, 100)
NAMES = (NDCG, "map", "mrr", *(f"recall@{depth}" for depth in _RECALL_DEPTHS))


def query_metrics(grades: Mapping[str, float], scores: Mapping[str, float]) -> dict[str, float]:
    """Returns one query's metrics, from the judged documents' grades and the found ones' scores.

    A grade above 0 is relevant, and is the document's gain. As in trec_eval, scores are compared
    in float32, and of two equal ones the greater id comes first.
    """
    ranked = sorted(zip(np.array([*scores.values()], "f").tolist(), scores, strict=True))[::-1]
    gains = np.array([max(grades.get(name, 0), 0) for _, name in ranked], float)
    ideal = np.array(sorted((grade for grade in grades.values() if grade > 0), reverse=True))
    ranks = np.flatnonzero(gains) + 1
    if not len(ranks):
        return dict.fromkeys(NAMES, 0.0)
    values = [
        _discounted(gains) / _discounted(ideal),
        (np.arange(1, len(ranks) + 1) / ranks).sum() / len(ideal),
        1 / ranks[0],
        *((ranks <= depth).sum() / len(ideal) for depth in _RECALL_DEPTHS),
    ]
    return dict(zip(NAMES, map(float, values), strict=True))


def _discounted(gains: np.ndarray) -> float:
    top = gains[:NDCG_DEPTH]
    return float((top / np.log2(np.arange(len(top)) + 2)).sum())
