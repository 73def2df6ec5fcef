"""Baselines that need no training, to show users how much their model gains over them."""

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.indexes.bm25 import BM25Index
from kmatch.metrics.pointwise import Metrics
from kmatch.storage.results import BASELINE, fractions
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Task


def baseline_metrics(run: Run, task: Task, pairs: Pairs) -> Metrics:
    """Measures the majority class on `pairs` for classification, and BM25 for the other tasks.

    Returns:
        The baseline's name under `baseline`, and its metrics under keys such as `baseline_map`.
    """
    if isinstance(task, Classification):
        commonest = np.bincount(Pairs.open(run.pairs_of("train")).labels.astype(np.int64)).argmax()
        name = f"always {task.classes[commonest]}"
        figures = {"accuracy": float(np.mean(pairs.labels == commonest))}
    else:
        name, figures = "BM25", fractions(task.metrics(pairs, {"score": _bm25_scores(pairs)}))
        figures.pop("rmse", None)  # Its scores are not on the labels' scale.
    return {BASELINE: name, **{f"{BASELINE}_{metric}": v for metric, v in figures.items()}}


def _bm25_scores(pairs: Pairs) -> np.ndarray:
    """Returns each pair's BM25 score, with the distinct `text_b` as the corpus."""
    places: dict[str, int] = {}
    queries, positions = [], []
    for query, candidate in pairs:
        queries.append(query)
        positions.append(places.setdefault(candidate, len(places)))
    return BM25Index(list(places)).pair_scores(queries, positions)
