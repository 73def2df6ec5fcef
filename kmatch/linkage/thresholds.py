"""The scores from which a loaded model's pairs count as matches, and as doubtful."""

import logging

import numpy as np

from kmatch.inference.model import Model
from kmatch.tasks import Regression

_TOP_OF_SCALE = 0.9  # A regression model's default threshold lies this far up its scale.
_DOUBTFUL_SHARE_OF_SCALE, _DOUBTFUL_LOG_ODDS = 0.08, 2.0
_COSINE_STEP = 0.001

log = logging.getLogger(__name__)


def own_threshold(model: Model) -> float:
    """Returns the threshold that was chosen on dev, or else a guess, with a warning."""
    if model.threshold is not None:
        log.info(f"The threshold is {model.threshold:.4g}, which training chose.")
        return model.threshold
    threshold, meaning = 0.0, "even odds"
    if isinstance(task := model.calibrated_task, Regression):
        low, high = task.low, task.high
        threshold, meaning = low + _TOP_OF_SCALE * (high - low), f"{_TOP_OF_SCALE:.0%} of its scale"
    log.warning(
        f"Warning: this model has no threshold chosen on dev, so it is {threshold:.4g}, {meaning}. "
        "Look at the weakest pairs, and set `threshold`."
    )
    return threshold


def doubtful_from(model: Model, threshold: float) -> float:
    """Returns the lowest score that is near enough to `threshold` to be worth a look."""
    if isinstance(task := model.calibrated_task, Regression):
        return threshold - _DOUBTFUL_SHARE_OF_SCALE * (task.high - task.low)
    return threshold - _DOUBTFUL_LOG_ODDS


def highest_failing_cosine(model: Model, score: float) -> float:
    """Returns a cosine up to which no pair reaches `score`, if the cosine alone decides that."""
    if not model.scores_by_cosine:
        return -np.inf
    cosines = np.linspace(-1, 1, round(2 / _COSINE_STEP) + 1)
    a, b = np.zeros((2, len(cosines), model.embed([]).shape[1]), np.float32)
    a[:, 0], b[:, 0], b[:, 1] = 1, cosines, np.sqrt(1 - cosines**2)
    return cosines[model.compare(a, b) >= score].min(initial=1) - 2 * _COSINE_STEP
