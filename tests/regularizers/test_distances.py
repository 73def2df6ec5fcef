"""Each regularizer's distance and gradients agree with NumPy, in edge cases too."""

import functools

import keras
import numpy as np
import pytest
from keras import ops

from kmatch.regularizers import JensenShannon, MaximumMeanDiscrepancy, Wasserstein
from tests.support import oracles
from tests.support.models import (
    assert_close,
    gradients_of,
    randomize,
    reloaded,
    to_numpy,
    weights_of,
)

A, B = np.random.default_rng(0).normal([[[0.0]], [[0.5]]], size=(2, 6, 4)).astype("float32")
MEDIAN = oracles.median_distance(A, B)  # The gradient treats it as a constant.
CASES = {
    "jsd": (JensenShannon, lambda _, a, b: oracles.jensen_shannon(a, b)),
    "mmd": (MaximumMeanDiscrepancy, lambda _, a, b: oracles.mmd(a, b, MEDIAN)),
    "fixed_mmd": (
        functools.partial(MaximumMeanDiscrepancy, 1.5),
        lambda _, a, b: oracles.mmd(a, b, 1.5),
    ),
    "wd": (functools.partial(Wasserstein, 7, 2.0), oracles.wasserstein),
}


@pytest.fixture(params=CASES)
def distance(request):
    layer = CASES[request.param][0](name=request.param)
    layer(A, B)
    return randomize(layer)


def expected(distance, a=A, b=B):
    return CASES[distance.name][1](weights_of(distance), *to_numpy([a, b]))


def value_and_gradients(distance, a, b, weights=None):
    sides = [keras.Variable(side, dtype="float32") for side in (a, b)]

    def measure():
        return distance(*(side.value for side in sides), weights)

    return to_numpy(measure()), *gradients_of(measure, sides)


def test_value_and_gradients_equal_numpy(distance):
    for_a = oracles.numerical_gradient(lambda a: expected(distance, a=a), A)
    for_b = oracles.numerical_gradient(lambda b: expected(distance, b=b), B)
    assert_close(value_and_gradients(distance, A, B), (expected(distance), for_a, for_b), 1e-5)


def test_a_pair_of_weight_zero_has_no_effect(distance):
    a, b = (np.vstack([side, 100 * side[:3]]) for side in (A, B))
    value, *gradients = value_and_gradients(distance, a, b, np.array([2.0] * 6 + [0.0] * 3))
    alone, *wanted = value_and_gradients(distance, A, B)
    assert_close([value, *gradients], [alone, *(np.pad(g, [(0, 3), (0, 0)]) for g in wanted)], 1e-5)


def test_with_no_pair_to_count_all_is_zero(distance):
    assert not any(np.any(x) for x in value_and_gradients(distance, A, B, np.zeros(6)))


@pytest.mark.parametrize("sample", [A, 0 * A, A[:1], A[[0] * 7]], ids=["any", "0", "one", "copies"])
def test_equal_sides_are_no_distance_apart_and_have_tame_gradients(distance, sample):
    for other in (sample, np.nextafter(sample, np.inf)):  # Or equal but for rounding.
        value, *gradients = value_and_gradients(distance, sample, other)
        assert abs(value) < 1e-5
        assert np.abs(gradients).max() < 10


def test_bfloat16_features_are_measured_in_float32(distance):
    a, b = (ops.cast(side, "bfloat16") for side in (A, B))
    copy = type(distance).from_config(distance.get_config() | {"dtype": "mixed_bfloat16"})
    assert ops.dtype(copy(a, b)) == "float32"
    copy.set_weights(distance.get_weights())
    assert_close(copy(a, b), distance(*to_numpy([a, b])), 1e-6)


def test_works_in_a_users_model(distance, tmp_path):
    inputs = [keras.Input([4]), keras.Input([4])]
    moved = keras.layers.Dense(4, kernel_initializer="identity")(inputs[1])
    model = keras.Model(inputs, ops.ones_like(moved[:, 0]) * distance(inputs[0], moved))
    before = expected(distance)
    assert_close(reloaded(model, tmp_path)([A, B])[0], before)
    model.compile(keras.optimizers.SGD(0.01), "mse", jit_compile=False)
    model.fit([A, B], np.zeros(6), verbose=0)
    assert abs(model([A, B])[0]) < abs(before) - 1e-6


def test_jsd_of_huge_features_is_its_upper_bound():
    value, *gradients = value_and_gradients(JensenShannon(), 1e4 * A, -1e4 * A)
    assert value == pytest.approx(np.log(2), abs=1e-5)
    assert np.isfinite(gradients).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1e4, 0), (1, 1e3)])
def test_mmd_suits_features_of_any_scale(scale, offset):
    value = MaximumMeanDiscrepancy()(scale * A + offset, scale * B + offset)
    assert_close(value, oracles.mmd(A, B, MEDIAN))


def test_a_new_critic_starts_within_its_clip():
    critic = Wasserstein(clip=0.01)
    critic(A, B)
    assert max(np.abs(weight).max() for weight in critic.get_weights()) == np.float32(0.01)
