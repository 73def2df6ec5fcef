"""Baselines that need no network, to show users how much their model gains over them."""

import math
from typing import Any

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.evaluation.held_out import Judge, Result
from kmatch.indexes.bm25 import BM25Index
from kmatch.metrics.significance import Estimate
from kmatch.signals.blend import stored_signals
from kmatch.signals.rarities import count_rarities
from kmatch.storage.metadata import Verdict
from kmatch.storage.results import BASELINE, VERDICT, fractions
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Ranking, Task, metric_of, task_of
from kmatch.tasks.decision import Decision
from kmatch.tasks.task import Outputs

_MOST_TRAIN_PAIRS = 4000


def against_baseline(run: Run, task: Task, pairs: Pairs, outputs: Outputs) -> dict[str, Any]:
    """Measures the baseline on `pairs`, and compares a model's `outputs` with it.

    The baseline is BM25 for ranking. Otherwise it is the cosine of character TF-IDF vectors, whose
    thresholds are fitted on train, for the same goal as the model's.

    Returns:
        The baseline's name under `baseline`, its metrics under keys such as `baseline_map`, and
        any `Verdict` under `verdict`.
    """
    train, metric = Pairs.open(run.pairs_of("train")).sample(_MOST_TRAIN_PAIRS), metric_of(run)
    if isinstance(task, Classification):
        rarities = count_rarities(train, pairs)
        decision = Decision(
            metric, run.settings.get("min_precision"), run.settings.get("min_recall")
        )
        head = _judge(task_of(run), train, decision).fit(_cosines(train, rarities))
        logits = head.logits(_cosines(pairs, rarities), np.empty((len(pairs), 0)))
        theirs = head.task.outputs(logits)
    else:
        theirs = {"score": _scores(task, pairs)}
    figures = fractions(task.metrics(pairs, theirs))
    figures.pop("rmse", None)  # Its scores are not on the labels' scale.
    verdict = _verdict(*(Result(task, pairs, each, metric) for each in (outputs, theirs)))
    named = {f"{BASELINE}_{name}": value for name, value in figures.items()}
    return {BASELINE: _name(task), **named, VERDICT: verdict}


def cross_validated_verdict(result: Result, decision: Decision) -> Verdict | None:
    """Compares a cross-validated result with the baseline, cross-validated on the same pairs."""
    task, pairs = result.task, result.pairs
    scores = _scores(task, pairs)
    if isinstance(task, Classification):
        baseline = _judge(task, pairs, decision).cross_validate(scores[:, None])
    else:
        baseline = Result(task, pairs, {"score": scores}, result.metric)
    return _verdict(result, baseline)


def interval_of(estimate: Estimate, limit: float = 1.0) -> list[float] | None:
    """Returns the estimate's interval, cut off at `limit` either way, or None if it is unknown."""
    bounds = [estimate.low, estimate.high]
    return np.clip(bounds, -limit, limit).tolist() if np.isfinite(bounds).all() else None


def _verdict(result: Result, baseline: Result) -> Verdict | None:
    if math.isinf(result.value) or math.isinf(baseline.value):
        return None
    return {
        "metric": result.metric,
        "value": result.value,
        "interval": interval_of(result.minus(None)),
        "baseline": _name(result.task),
        "baseline_value": baseline.value,
        "gain_interval": interval_of(result.minus(baseline), limit=2),
        "pairs": len(result.pairs),
        "evidence": result.task.evidence(result.pairs),
    }


def _name(task: Task) -> str:
    return "BM25" if isinstance(task, Ranking) else "character TF-IDF"


def _judge(task: Task, pairs: Pairs, decision: Decision) -> Judge:
    """Returns a judge that maps the baseline's one score to logits, as a blend with no signals."""
    return Judge(task, pairs, decision, signals=np.empty((len(pairs), 0)))


def _scores(task: Task, pairs: Pairs) -> np.ndarray:
    """Returns the baseline's score for each pair, with statistics from these pairs' own texts."""
    if not isinstance(task, Ranking):
        return _cosines(pairs, count_rarities(pairs))[:, 0]
    places: dict[str, int] = {}
    queries, positions = [], []
    for query, candidate in pairs:
        queries.append(query)
        positions.append(places.setdefault(candidate, len(places)))
    return BM25Index(list(places)).pair_scores(queries, positions)


def _cosines(pairs: Pairs, rarities: np.ndarray) -> np.ndarray:
    """Returns `[pairs, 1]`, the mean of the cosines of 3-grams, of 4-grams and of words."""
    return stored_signals(pairs, rarities)[:, :3].mean(axis=1, keepdims=True)
