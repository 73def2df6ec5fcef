"""Fitting a model's confidence and its decision threshold to the dev split."""

import numpy as np
import scipy  # Loads a submodule on its first use, which keeps this import cheap.
from numpy.typing import ArrayLike

TEMPERATURE_BOUNDS = (0.1, 10.0)


def fit_temperature(logits: ArrayLike, labels: ArrayLike) -> float:
    """The divisor of `logits` [pairs, classes] that gives the lowest log loss on `labels` [pairs].

    It is 1.0 when there is nothing to fit: no pairs, flat logits, or logits that are not finite.
    """
    logits = np.asarray(logits, np.float64)
    if logits.size == 0 or not np.isfinite(logits).all() or not np.ptp(logits, axis=1).any():
        return 1.0
    targets = _smoothed_targets(np.asarray(labels, np.int64), classes=logits.shape[1])

    def log_loss(temperature: float) -> float:
        return -np.sum(targets * scipy.special.log_softmax(logits / temperature, axis=1))

    # The loss is convex in 1 / temperature, so its only local minimum is the lowest.
    return float(scipy.optimize.minimize_scalar(log_loss, bounds=TEMPERATURE_BOUNDS).x)


def choose_threshold(scores: ArrayLike, is_positive: ArrayLike) -> float:
    """The most accurate cut, where `score >= threshold` means positive.

    It lies midway between neighbouring scores, or beyond them all if one answer for every pair does
    best. Of equally accurate cuts, the nearest to 0 wins. It is 0.0 when there is nothing to fit:
    one class only, or scores that are not finite.
    """
    scores = np.asarray(scores)
    is_positive = np.asarray(is_positive, bool)
    if is_positive.all() or not is_positive.any() or not np.isfinite(scores).all():
        return 0.0
    cuts = _candidate_cuts(np.unique(scores))
    positives_below = np.searchsorted(np.sort(scores[is_positive]), cuts)
    negatives_below = np.searchsorted(np.sort(scores[~is_positive]), cuts)
    correct = negatives_below + is_positive.sum() - positives_below
    best = cuts[correct == correct.max()]
    return float(best[np.abs(best).argmin()])


def _smoothed_targets(labels: np.ndarray, classes: int) -> np.ndarray:
    """Platt's targets, [pairs, classes]: a class seen n times is believed (n + 1) / (n + 2).

    With hard targets, a split that the model gets all right would drive the temperature to 0.
    """
    doubt = 1 / (np.bincount(labels)[labels, None] + 2)  # [pairs, 1]
    return np.where(labels[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))


def _candidate_cuts(ascending: np.ndarray) -> np.ndarray:
    """One cut in each gap between distinct scores, and one beyond each end."""
    lower, upper = ascending[:-1], ascending[1:]
    midpoints = (lower + upper) / 2
    # Between adjacent floats the midpoint may round down, and would then accept the lower score.
    inner = np.where(midpoints > lower, midpoints, upper)
    lowest, highest = ascending[0], ascending[-1]
    accept_all = 0 if lowest >= 0 else lowest - 1
    reject_all = 0 if highest < 0 else highest + 1
    return np.concatenate([[accept_all], inner, [reject_all]])
