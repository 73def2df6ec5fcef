"""Metrics for classification and regression. Those for ranking are in `ranking`.

Each function returns a flat dict that is ready for JSON: fractions, and the counts behind them.
A metric that the data leaves undefined is None, and so is one computed from NaN scores.

The jackknife calls these a hundred times for each run. They therefore use SciPy's ranks and a
confusion matrix, where scikit-learn's metrics would take over ten times as long.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # SciPy loads a submodule on its first use, which keeps this import cheap.
from numpy.typing import ArrayLike

Metrics = dict[str, Any]

# This caps one pair's log loss at about 35, so that a saturated mistake leaves the mean finite.
SMALLEST_PROBABILITY = 1e-15


def classification_metrics(
    labels: ArrayLike,
    predicted: ArrayLike,
    probabilities: ArrayLike,
    scores: ArrayLike,
    classes: Sequence[str],
    positive: int | None,
) -> Metrics:
    """Returns the accuracy, precision, recall, F1, AUC, log loss and confusion matrix.

    With two classes, one of them positive, precision, recall, F1 and AUC are that class's, and
    `macro_f1` is the mean of both classes' F1. Otherwise they are macro averages, and AUC is one
    class against the rest.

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
    # Rows are the true classes, and columns the predicted ones.
    confusion = np.bincount(labels * size + predicted, minlength=size**2).reshape(size, size)
    hits, actual, guessed = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    with np.errstate(invalid="ignore"):
        f1 = 2 * hits / (actual + guessed)
        by_class = {"precision": hits / guessed, "recall": hits / actual, "f1": f1}

    if size == 2 and positive is not None:
        quality = {name: mean_or_none(values[positive]) for name, values in by_class.items()}
        quality["macro_f1"] = mean_or_none(f1[actual + guessed > 0])
        auc = _auc(labels == positive, np.asarray(scores))
    else:
        # The means are over the classes that occur, as a label or as a prediction. An undefined
        # value counts as 0, or else never predicting a hard class would pay.
        occurs = actual + guessed > 0
        quality = {name: mean_or_none(np.nan_to_num(v[occurs])) for name, v in by_class.items()}
        aucs = [_auc(labels == index, probabilities[:, index]) for index in range(size)]
        auc = mean_or_none([value for value in aucs if value is not None])

    likelihoods = probabilities[np.arange(len(labels)), labels]
    return {
        "accuracy": mean_or_none(labels == predicted),
        **quality,
        "auc": auc,
        "log_loss": mean_or_none(-np.log(np.maximum(likelihoods, SMALLEST_PROBABILITY))),
        "pairs": len(labels),
        "correct": int(hits.sum()),
        "confusion_matrix": confusion.tolist(),
        "classes": list(classes),
    }


def regression_metrics(labels: ArrayLike, scores: ArrayLike) -> Metrics:
    """Returns Pearson's and Spearman's correlations, and the root mean squared error."""
    labels = np.asarray(labels, np.float64)
    scores = np.asarray(scores, np.float64)
    if len(labels) == 0 or not np.isfinite(scores).all():
        return {"pearson": None, "spearman": None, "rmse": None, "pairs": len(labels)}
    return {
        "pearson": _correlation(labels, scores),
        "spearman": _correlation(*map(scipy.stats.rankdata, (labels, scores))),
        "rmse": float(np.sqrt(np.mean((scores - labels) ** 2))),
        "pairs": len(labels),
    }


def mean_or_none(values: ArrayLike) -> float | None:
    """Returns the mean, or None if there are no values or one of them is NaN."""
    values = np.asarray(values)
    return float(values.mean()) if values.size and not np.isnan(values).any() else None


def _auc(is_positive: np.ndarray, scores: np.ndarray) -> float | None:
    """Returns the chance that a positive outscores a negative, with a tie as half a win."""
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    if not positives or not negatives or np.isnan(scores).any():
        return None
    ranks = scipy.stats.rankdata(np.asarray(scores, np.float64))
    wins = ranks[is_positive].sum() - positives * (positives + 1) / 2  # This is Mann-Whitney's U.
    return float(wins / (positives * negatives))


def _correlation(x: np.ndarray, y: np.ndarray) -> float | None:
    """Returns Pearson's correlation, or None if either array is constant."""
    # The range of a constant is exactly 0, whereas rounding can give it a tiny variance.
    return float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else None
