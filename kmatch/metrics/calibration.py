"""Fitting a model's confidence and its scale to held-out pairs."""

import numpy as np
import scipy  # SciPy loads a submodule on its first use, which keeps this import cheap.
from numpy.typing import ArrayLike

TEMPERATURE_BOUNDS = (0.1, 10.0)
_FEWEST_PAIRS_FOR_A_LINE = 5


def fit_temperature(logits: ArrayLike, labels: ArrayLike) -> float:
    """Returns the divisor of `[pairs, classes]` logits that minimises the log loss on `labels`.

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


def fit_offsets(logits: ArrayLike, labels: ArrayLike) -> tuple[float, ...]:
    """Returns what to add to each class's `[pairs, classes]` logits, before the temperature.

    This is bias-corrected temperature scaling (Alexandari et al. 2020). It returns no offsets if a
    class is missing from `labels`, or if the offsets gain no more than chance would.
    """
    logits, labels = np.asarray(logits, np.float64), np.asarray(labels, np.int64)
    pairs, classes = logits.shape
    if len(np.unique(labels)) < classes or not np.isfinite(logits).all():
        return ()
    targets = _smoothed_targets(labels, classes)

    def loss_and_gradient(fitted: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns the log loss and its gradient. `fitted` is 1 / temperature, then the biases."""
        log_probabilities = scipy.special.log_softmax(logits * fitted[0] + fitted[1:], axis=1)
        errors = np.exp(log_probabilities) - targets
        gradient = np.append(np.sum(errors * logits), errors.sum(axis=0))
        return -np.sum(targets * log_probabilities), gradient

    start = np.append(1 / fit_temperature(logits, labels), np.zeros(classes))
    coldest, hottest = TEMPERATURE_BOUNDS
    bounds = [(1 / hottest, 1 / coldest)] + [(None, None)] * classes
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds)
    if not _beats_chance(loss_and_gradient(start)[0] - best.fun, classes - 1, pairs):
        return ()
    return tuple((best.x[1:] / best.x[0]).tolist())


def fit_line(values: ArrayLike, targets: ArrayLike) -> tuple[float, float]:
    """Returns the least-squares slope and intercept from `values` to `targets`, both `[pairs]`.

    The slope is always positive, so the values keep their order. The result is (1.0, 0.0) if there
    are too few pairs, or if the line gains no more than chance would.
    """
    values, targets = np.asarray(values, np.float64), np.asarray(targets, np.float64)
    pairs = len(values)
    if pairs < _FEWEST_PAIRS_FOR_A_LINE or not np.isfinite(values).all():
        return 1.0, 0.0
    slope = 1.0
    if np.ptp(values) and np.ptp(targets):
        # The floor keeps the order of a model that dev finds no better than guessing.
        correlation = max(np.corrcoef(values, targets)[0, 1], pairs**-0.5)
        slope = correlation * targets.std() / values.std()
    intercept = targets.mean() - slope * values.mean()
    before, after = (
        max(np.sum((fitted - targets) ** 2), 1e-12)
        for fitted in (values, slope * values + intercept)
    )
    if not _beats_chance(pairs / 2 * np.log(before / after), 2, pairs):
        return 1.0, 0.0
    return float(slope), float(intercept)


def _beats_chance(log_likelihood_gain: float, parameters: int, pairs: int) -> bool:
    """Returns whether the Bayesian information criterion favours fitting these extra parameters."""
    return bool(log_likelihood_gain > parameters / 2 * np.log(pairs))


def _smoothed_targets(labels: np.ndarray, classes: int) -> np.ndarray:
    """Returns Platt's smoothed `[pairs, classes]` targets: (n + 1) / (n + 2) for a class of n.

    With hard targets, a split that the model gets all right would drive the temperature to 0.
    """
    doubt = 1 / (np.bincount(labels)[labels, None] + 2)  # [pairs, 1]
    return np.where(labels[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))
