"""Every matcher learns, ignores padding, reloads and works inside a user's Keras model."""

import functools

import keras
import numpy as np
import pytest
from keras import ops

from kmatch.data.buckets import FEW_SIZES
from kmatch.matchers.saving import load_matcher, save_matcher
from kmatch.regularizers import MaximumMeanDiscrepancy
from kmatch.settings.matchers import NETWORKS
from kmatch.training import Ranking, RegularizedMatcher
from tests.support.models import (
    FAMILIES,
    assert_close,
    dataset,
    gradients_of,
    packed,
    padded_inputs,
    random_texts,
    randomize,
    reloaded,
    tiny_matcher,
    to_numpy,
)

A, B = random_texts([5, 0, 3, 0, 1, 4, 2, 6]), random_texts([2, 4, 0, 0, 7, 4, 3, 1], seed=1)
# Pairs with an empty text share a label: RI-Match has no cell by which to tell them apart.
LABELS = np.array([1, 0, 0, 0, 1, 0, 1, 0], "float32")

each_matcher = pytest.mark.parametrize("name", NETWORKS)
and_each_family = pytest.mark.parametrize("name", [*NETWORKS, *FAMILIES])


@functools.cache
def scored(name):
    """A matcher that no test may change, and its outputs."""
    matcher = randomize(tiny_matcher(name, dropout=0.2), scale=0.4)
    return matcher, to_numpy(matcher(packed(matcher, A, B)))


@pytest.mark.slow
@each_matcher
def test_it_overfits_a_tiny_set(name):
    model = RegularizedMatcher(tiny_matcher(name), Ranking())
    model.compile(keras.optimizers.Adam(0.01))
    batch = packed(model.matcher, A, B)
    model.fit(dataset([(batch, LABELS)] * 200), shuffle=False, verbose=0)
    assert_close(ops.sigmoid(model(batch)["logits"][:, 0]), LABELS, tolerance=0.1)


@pytest.mark.parametrize("dtype", ["float32", "mixed_bfloat16"])
@and_each_family
def test_every_weight_gets_a_gradient(name, dtype):
    matcher = tiny_matcher(name, dropout=0.2, dtype=dtype)
    batch = packed(matcher, A, B)
    gradients = gradients_of(
        lambda: ops.sum(ops.sin(matcher(batch, training=True)["logits"])), matcher.weights
    )
    for weight, gradient in zip(matcher.weights, gradients, strict=True):
        assert np.isfinite(gradient).all() and gradient.any(), weight.path


@each_matcher
def test_dropout_acts_in_training_alone(name):
    matcher, outputs = scored(name)
    batch = packed(matcher, A, B)
    assert_close(matcher(batch), outputs, tolerance=0)
    assert np.any(to_numpy(matcher(batch, training=True)["logits"]) != outputs["logits"])


@and_each_family
def test_a_pair_scores_the_same_alone_as_in_a_batch(name):
    matcher, outputs = scored(name)
    assert len(np.unique(outputs["logits"])) >= 6
    for row in range(5):
        alone = matcher(packed(matcher, [A[row]], [B[row]]))
        assert_close(alone, {key: value[row : row + 1] for key, value in outputs.items()})


@pytest.mark.slow
@and_each_family
def test_filler_pairs_and_tokens_change_neither_scores_nor_gradients(name):
    matcher, outputs = scored(name)
    model = RegularizedMatcher(matcher, Ranking(), MaximumMeanDiscrepancy(), regularizer_weight=1.0)

    def gradients(batch, labels, weights=None):
        def loss():
            return model.compute_loss(batch, labels, matcher(batch), weights)

        return gradients_of(loss, matcher.weights)

    filled, exact = packed(matcher, A, B, FEW_SIZES), packed(matcher, A[:6], B[:6])
    assert -1 in filled["grid_index"]
    assert_close(matcher(filled), outputs)
    assert_close(gradients(filled, LABELS, np.arange(8) < 6), gradients(exact, LABELS[:6]))


@pytest.mark.slow
@each_matcher
def test_padded_input_equals_packed_input(name):
    matcher, outputs = scored(name)
    assert_close(matcher(padded_inputs(A, B, filler=7)), outputs)
    nothing = matcher(padded_inputs([[]], [[]]))
    assert_close(nothing["logits"][0], outputs["logits"][3])
    long = random_texts([200, 3])
    assert_close(matcher(padded_inputs(long, long)), matcher(packed(matcher, long, long)))


@and_each_family
def test_a_checkpoint_reloads_to_the_same_scores_in_either_precision(name, tmp_path):
    matcher, outputs = scored(name)
    save_matcher(tmp_path / "matcher.safetensors", matcher)
    for precision, tolerance in (("float32", 1e-5), ("mixed_bfloat16", 0.1)):
        loaded = load_matcher(tmp_path / "matcher.safetensors", precision)
        again = loaded(packed(loaded, A, B))
        assert {ops.dtype(output) for output in again.values()} == {"float32"}
        assert_close(again, outputs, tolerance)


@pytest.mark.slow
@and_each_family
def test_a_keras_file_reloads_to_the_same_scores(name, tmp_path):
    matcher, outputs = scored(name)
    loaded = reloaded(matcher, tmp_path)
    assert_close(loaded(packed(loaded, A, B)), outputs, tolerance=1e-6)
    assert loaded.named_weights().keys() == matcher.named_weights().keys()


@pytest.mark.slow
@each_matcher
def test_it_works_in_a_users_model(name, tmp_path):
    data = padded_inputs(A, B)
    symbols = {key: keras.Input([None], dtype=x.dtype.name, name=key) for key, x in data.items()}
    matcher = type(scored(name)[0]).from_config(scored(name)[0].get_config())  # Not built yet.
    outputs = matcher(symbols)
    joined = ops.concatenate([outputs["logits"], outputs["features_a"]], axis=1)
    model = keras.Model(symbols, keras.layers.Dense(1)(joined))
    model.compile("adam", "mse", run_eagerly=True)
    before = matcher.get_weights()
    model.fit(data, LABELS, verbose=0)
    assert all(np.any(old != new) for old, new in zip(before, matcher.get_weights(), strict=True))
    assert_close(reloaded(model, tmp_path)(data), model(data), tolerance=1e-6)


@pytest.mark.slow
@each_matcher
def test_a_symmetric_matcher_gives_the_mean_of_both_orders(name, tmp_path):
    plain, outputs = scored(name)
    swapped = to_numpy(plain(packed(plain, B, A)))["logits"]
    assert np.abs(swapped - outputs["logits"]).max() > 1e-3
    expected = outputs | {"logits": (outputs["logits"] + swapped) / 2}

    save_matcher(tmp_path / "saved", randomize(tiny_matcher(name, symmetric=True), scale=0.4))
    matcher = load_matcher(tmp_path / "saved", "float32")
    assert_close(matcher(packed(matcher, A, B)), expected)
    assert_close(matcher(packed(matcher, B, A))["logits"], expected["logits"])
    assert_close(matcher(padded_inputs(A, B, filler=7)), expected)
