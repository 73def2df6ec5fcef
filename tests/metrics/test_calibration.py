"""The fitted temperature and threshold match planted values, closed forms and brute force."""

import math

import numpy as np
import pytest

from kmatch.metrics.calibration import TEMPERATURE_BOUNDS, fit_temperature
from kmatch.tasks.decision import ACCURACY

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("classes", "planted"), [(2, 0.5), (2, 3.0), (4, 2.0)])
def test_a_planted_temperature_is_recovered(classes, planted):
    rng = np.random.default_rng(0)
    honest_logits = rng.normal(scale=1.5, size=(10_000, classes))
    # Adding Gumbel noise and taking the largest draws a class from the softmax.
    labels = (honest_logits + rng.gumbel(size=honest_logits.shape)).argmax(axis=1)
    assert fit_temperature(honest_logits * planted, labels) == pytest.approx(planted, rel=0.05)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("pairs_a_class", [2, 50])
def test_a_separated_split_earns_only_the_confidence_its_size_supports(classes, pairs_a_class):
    labels = np.repeat(np.arange(classes), pairs_a_class)
    temperature = fit_temperature(4 * np.eye(classes)[labels], labels.astype(float))
    confidence = 1 / (1 + (classes - 1) * math.exp(-4 / temperature))
    assert confidence == pytest.approx((pairs_a_class + 1) / (pairs_a_class + 2), abs=1e-4)


def test_the_temperature_stays_within_its_bounds():
    barely_right, confidently_wrong = 1e-3 * np.eye(2), -1e3 * np.eye(2)
    fitted = [fit_temperature(logits, [0, 1]) for logits in (barely_right, confidently_wrong)]
    assert fitted == pytest.approx(TEMPERATURE_BOUNDS, abs=1e-3)


@pytest.mark.parametrize("logits", [np.zeros((0, 2)), [[1, 1], [3, 3]], [[0, 1], [np.nan, 0]]])
def test_with_nothing_to_fit_the_temperature_is_one(logits):
    assert fit_temperature(logits, [0, 1][: len(logits)]) == 1.0


@pytest.mark.parametrize("seed", range(10))
def test_no_cut_is_more_accurate_than_the_threshold(seed):
    rng = np.random.default_rng(seed)
    is_positive = rng.random(40) < rng.uniform(0.2, 0.8)
    scores = np.round(rng.normal(is_positive + rng.normal(scale=2)), 1)

    def correct(cut):
        return np.sum((scores >= cut) == is_positive)

    assert correct(ACCURACY.threshold(scores, is_positive)) == max(map(correct, [*scores, np.inf]))


@pytest.mark.parametrize(
    ("scores", "is_positive", "expected"),
    [
        pytest.param([1, 2, 5, 6], [0, 0, 1, 1], 3.5, id="midway"),
        pytest.param([-5, -3, 0, 2], [0, 1, 0, 1], 1.0, id="the upper of two is nearer 0"),
        pytest.param([-2, 0, 3, 5], [0, 1, 0, 1], -1.0, id="the lower of two is nearer 0"),
        pytest.param([2, 2, 2], [0, 1, 1], 0.0, id="0 already accepts all"),
        pytest.param([-2, -2, -2], [0, 1, 1], -3.0, id="accept all"),
        pytest.param([2, 2, 2], [0, 0, 1], 3.0, id="reject all"),
        pytest.param([-2, -1], [1, 1], 0.0, id="positives only"),
        pytest.param([1, 2], [0, 0], 0.0, id="negatives only"),
        pytest.param([1, np.nan], [0, 1], 0.0, id="NaN"),
        pytest.param([], [], 0.0, id="empty"),
    ],
)
def test_where_the_threshold_falls(scores, is_positive, expected):
    assert ACCURACY.threshold(scores, is_positive) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_threshold_separates_adjacent_floats(dtype):
    scores = np.array([1, 1 + np.finfo(dtype).eps], dtype)
    assert (scores >= ACCURACY.threshold(scores, [False, True])).tolist() == [False, True]
