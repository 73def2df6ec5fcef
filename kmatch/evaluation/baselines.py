"""What the same pairs get with no model, so that users see what training bought them."""

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.indexes.bm25 import BM25Index
from kmatch.metrics.pointwise import Metrics
from kmatch.storage.results import BASELINE, fractions
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Task


def baseline_metrics(run: Run, task: Task, pairs: Pairs) -> Metrics:
    """`baseline` names it, and `baseline_map` and so on are its figures."""
    if isinstance(task, Classification):
        commonest = np.bincount(Pairs.open(run.pairs_of("train")).labels.astype(np.int64)).argmax()
        name = f"always {task.classes[commonest]}"
        figures = {"accuracy": float(np.mean(pairs.labels == commonest))}
    else:
        name, figures = "BM25", fractions(task.metrics(pairs, {"score": _bm25_scores(pairs)}))
        figures.pop("rmse", None)  # Its scores are not on the labels' scale.
    return {BASELINE: name, **{f"{BASELINE}_{metric}": v for metric, v in figures.items()}}


def _bm25_scores(pairs: Pairs) -> np.ndarray:
    """A word's rarity is taken among these pairs' distinct `text_b`."""
    places: dict[str, int] = {}
    queries, positions = [], []
    for query, candidate in pairs:
        queries.append(query)
        positions.append(places.setdefault(candidate, len(places)))
    return BM25Index(list(places)).pair_scores(queries, positions)
