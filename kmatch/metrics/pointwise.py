"""Metrics for classification and regression. Those for ranking are in `ranking`.

Each function returns a flat dict that is ready for JSON: fractions, and the counts behind them.
A metric that the data leaves undefined is None, and so is one computed from NaN scores.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Metrics = dict[str, Any]

# Caps one pair's log loss at about 35, so that a saturated mistake leaves the mean finite.
SMALLEST_PROBABILITY = 1e-15


def classification_metrics(
    labels: ArrayLike,
    predicted: ArrayLike,
    probabilities: ArrayLike,
    scores: ArrayLike,
    classes: Sequence[str],
    positive: int | None,
) -> Metrics:
    """Accuracy, precision, recall, F1, AUC, log loss and the confusion matrix.

    With two classes, one of them positive, precision, recall, F1 and AUC are that class's.
    Otherwise they are macro averages, and AUC is one class against the rest.

    Args:
        labels: [pairs], the index of the true class.
        predicted: [pairs], the index of the predicted class.
        probabilities: [pairs, classes].
        scores: [pairs], the positive class's log-odds. Unlike probabilities, they do not saturate
            into ties, so the two-class AUC comes from them.
        classes: The names of the classes, in index order.
        positive: The index of the class that means "match", if any does.
    """
    labels = np.asarray(labels, np.int64)
    predicted = np.asarray(predicted, np.int64)
    probabilities = np.asarray(probabilities, np.float64)

    size = len(classes)
    # [true class, predicted class]
    confusion = np.bincount(labels * size + predicted, minlength=size**2).reshape(size, size)
    correct = int(confusion.trace())

    if size == 2 and positive is not None:
        quality = _class_quality(confusion, positive)
        auc = _auc(labels == positive, np.asarray(scores))
    else:
        quality = _macro_quality(confusion)
        aucs = [_auc(labels == index, probabilities[:, index]) for index in range(size)]
        auc = mean_or_none([value for value in aucs if value is not None])

    likelihoods = probabilities[np.arange(len(labels)), labels]
    return {
        "accuracy": _ratio(correct, len(labels)),
        **quality,
        "auc": auc,
        "log_loss": mean_or_none(-np.log(np.maximum(likelihoods, SMALLEST_PROBABILITY))),
        "pairs": len(labels),
        "correct": correct,
        "confusion_matrix": confusion.tolist(),
        "classes": list(classes),
    }


def regression_metrics(labels: ArrayLike, scores: ArrayLike) -> Metrics:
    """Pearson's and Spearman's correlations, and the root mean squared error."""
    labels = np.asarray(labels, np.float64)
    scores = np.asarray(scores, np.float64)
    if len(labels) == 0 or not np.isfinite(scores).all():
        return {"pearson": None, "spearman": None, "rmse": None, "pairs": len(labels)}
    return {
        "pearson": _correlation(labels, scores),
        "spearman": _correlation(_average_ranks(labels), _average_ranks(scores)),
        "rmse": float(np.sqrt(np.mean((scores - labels) ** 2))),
        "pairs": len(labels),
    }


def mean_or_none(values: ArrayLike) -> float | None:
    """The mean, unless there are no values or one of them is NaN."""
    values = np.asarray(values)
    return float(values.mean()) if values.size and not np.isnan(values).any() else None


def _class_quality(confusion: np.ndarray, index: int) -> dict[str, float | None]:
    hits = confusion[index, index]
    actual, predicted = confusion[index].sum(), confusion[:, index].sum()
    return {
        "precision": _ratio(hits, predicted),
        "recall": _ratio(hits, actual),
        "f1": _ratio(2 * hits, actual + predicted),
    }


def _macro_quality(confusion: np.ndarray) -> dict[str, float | None]:
    """Means over the classes that occur, as a label or as a prediction."""
    occurring = np.flatnonzero(confusion.sum(axis=0) + confusion.sum(axis=1))
    per_class = [_class_quality(confusion, int(index)) for index in occurring]
    # An undefined share counts as 0. Were it left out, never predicting a hard class would pay.
    return {
        name: mean_or_none([quality[name] or 0.0 for quality in per_class])
        for name in ("precision", "recall", "f1")
    }


def _auc(is_positive: np.ndarray, scores: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative, with a tie as half (Mann-Whitney)."""
    if np.isnan(scores).any():
        return None
    positives = int(is_positive.sum())
    negatives = len(scores) - positives
    wins = _average_ranks(scores)[is_positive].sum() - positives * (positives + 1) / 2
    return _ratio(wins, positives * negatives)


def _correlation(x: np.ndarray, y: np.ndarray) -> float | None:
    # The range of a constant is exactly 0, whereas rounding can give it a tiny variance.
    if np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    return float(np.corrcoef(x, y)[0, 1])


def _average_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 1. Equal values share the mean of theirs."""
    _, tie_of_value, tie_sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(tie_sizes) - (tie_sizes - 1) / 2)[tie_of_value]


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
