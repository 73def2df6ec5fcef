"""Measures what each side's int8 costs in quality."""

from collections.abc import Callable

import numpy as np

from benchmarks.runtimes.datasets import Dataset
from kmatch.metrics.ranking import ranking_metrics
from kmatch.metrics.retrieval import NDCG, query_metrics

NAMES = {"score": "MAP", "rank": "nDCG@10", "embed": "Cosine to float32"}
EMBEDDED_CHARACTERS = 30_000

Do = Callable[[str, list], list]  # It gives the results of a kind of work, for its items.


def measure(work: str, dataset: Dataset, do: Do, in_float32: Do) -> float:
    """Returns the figure in `NAMES` for a kind of work."""
    if work == "embed":
        texts = dataset.sample(work, EMBEDDED_CHARACTERS)
        vectors, exact = np.array(do(work, texts)), np.array(in_float32(work, texts))
        return np.mean((vectors * exact).sum(1) / np.linalg.norm(vectors, axis=1))
    if work == "score":
        queries, documents, grades = zip(*dataset.rows, strict=True)
        scores = do(work, list(zip(queries, documents, strict=True)))
        return ranking_metrics(grades, scores, np.unique(queries, return_inverse=True)[1])["map"]
    return np.mean(
        [
            query_metrics(dataset.grades[query], {candidates[at]: s for at, s in best})[NDCG]
            for (query, candidates), best in zip(
                dataset.lists, do(work, dataset.lists), strict=True
            )
        ]
    )
