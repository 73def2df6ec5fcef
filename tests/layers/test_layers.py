"""Every layer that takes padded input matches NumPy, ignores padding, trains and reloads."""

import dataclasses
import functools
from collections.abc import Callable

import keras
import numpy as np
import pytest
from keras import ops

from kmatch import layers
from tests.support import oracles
from tests.support.models import (
    assert_close,
    gradients_of,
    randomize,
    reloaded,
    to_numpy,
    weights_of,
)

DIM = 4


def mask_of(lengths):
    return np.arange(max(lengths)) < np.array(lengths)[:, None]


TEXTS, OTHER_TEXTS = mask_of([5, 2, 0, 1, 3]), mask_of([3, 4, 2, 0, 1])
GRIDS = TEXTS[:, :, None] & OTHER_TEXTS[:, None]
VECTORS = np.ones(5, bool)


@dataclasses.dataclass
class Case:
    make: Callable
    oracle: Callable  # From weights and one example's unpadded inputs to its unpadded outputs.
    masks: tuple = (TEXTS,)  # One for each input.
    mask_names: tuple = ()  # The arguments that take them.
    pools: bool = False  # Whether the output has no padding.

    def inputs(self, junk=0.0):
        random = np.random.default_rng(0)
        values = [random.normal(size=(*mask.shape, DIM)).astype("float32") for mask in self.masks]
        return [
            np.where(m[..., None], x, junk * x) for m, x in zip(self.masks, values, strict=True)
        ]

    def built(self, **options):
        layer = self.make(**options)
        self.run(layer)
        return randomize(layer)

    def run(self, layer, junk=0.0, **options):
        masks = dict(zip(self.mask_names, self.masks, strict=False))
        return self.real_parts(layer(*self.inputs(junk), **masks, **options))

    def real_parts(self, outputs):
        """For each example, a list of its outputs."""
        outputs = keras.tree.flatten(outputs)
        if self.pools:
            return [[output[row] for output in outputs] for row in range(len(VECTORS))]
        return [unpadded(outputs, self.masks, row) for row in range(len(VECTORS))]

    def expected(self, layer):
        examples = [unpadded(self.inputs(), self.masks, row) for row in range(len(VECTORS))]
        return [keras.tree.flatten(self.oracle(weights_of(layer), *each)) for each in examples]


def unpadded(arrays, masks, row):
    def box(mask):
        sizes = [indices.max(initial=-1) + 1 for indices in np.nonzero(np.atleast_1d(mask))]
        return tuple(slice(int(size)) for size in sizes[: mask.ndim])

    return [array[row][box(mask[row])] for array, mask in zip(arrays, masks, strict=False)]


def case(layer, *arguments, oracle, **facts):
    return Case(functools.partial(layer, *arguments), oracle, **facts)


def head_case(features):
    oracle = functools.partial(oracles.pair_head, features=features)
    return case(layers.PairHead, 3, 6, features, 0.2, oracle=oracle, masks=(VECTORS, VECTORS))


def k_max_case(mask):
    def oracle(_, values):
        return oracles.k_max(values, 4)

    return case(layers.KMaxPooling, 4, oracle=oracle, masks=(mask,), pools=True, **MASKED)


MASKED = {"mask_names": ("mask",)}
CASES = {
    "normalized_dense": case(layers.NormalizedDense, 6, oracle=oracles.normalized_dense),
    "feed_forward": case(layers.FeedForward, 8, 3, 0.2, oracle=oracles.feed_forward),
    "dropout": case(layers.PooledDropout, 0.2, oracle=lambda _, x: x),
    "conv_3": case(layers.ConvEncoder, 6, 3, 3, 0.2, oracle=oracles.conv_encoder, **MASKED),
    "conv_5": case(layers.ConvEncoder, 6, 2, 5, oracle=oracles.conv_encoder, **MASKED),
    "alignment": case(
        layers.Alignment,
        0.7,
        oracle=oracles.alignment,
        masks=(TEXTS, OTHER_TEXTS),
        mask_names=("a_mask", "b_mask"),
    ),
    "fusion": case(layers.Fusion, 6, 0.2, oracle=oracles.fusion, masks=(TEXTS, TEXTS)),
    **{f"{features}_head": head_case(features) for features in ("simple", "full", "symmetric")},
    "spatial_gru": case(layers.SpatialGRU, 3, oracle=oracles.spatial_gru, masks=(GRIDS,), **MASKED),
    "k_max_of_texts": k_max_case(TEXTS),
    "k_max_of_grids": k_max_case(GRIDS),
}
pytestmark = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def total(outputs):
    return sum(ops.sum(ops.sin(ops.cast(x, "float32"))) for x in keras.tree.flatten(outputs))


def test_equals_numpy_whatever_the_padding_holds(case):
    layer = case.built()
    for junk in (0.0, 1e3):
        assert_close(case.run(layer, junk), case.expected(layer))


def test_needs_no_mask_without_padding(case):
    layer = case.built()
    texts = unpadded(case.inputs(), case.masks, row=0)
    outputs = keras.tree.flatten(layer(*(text[None] for text in texts)))
    assert_close([output[0] for output in outputs], case.expected(layer)[0])


def test_its_config_rebuilds_it(case):
    layer = case.built()
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    case.run(copy)
    copy.set_weights(layer.get_weights())
    assert copy.get_config() == layer.get_config()
    assert_close(case.run(copy), case.expected(layer))


def test_every_weight_gets_a_gradient_and_padding_gets_none(case):
    layer = case.built()
    inputs = [keras.Variable(values) for values in case.inputs(junk=1e3)]
    masks = dict(zip(case.mask_names, case.masks, strict=False))

    def loss():
        outputs = layer(*(1 * x for x in inputs), **masks, training=True)
        return total(case.real_parts(outputs))

    gradients = gradients_of(loss, [*inputs, *layer.trainable_weights])
    assert all(np.isfinite(gradient).all() and gradient.any() for gradient in gradients)
    for gradient, mask in zip(gradients, case.masks, strict=False):
        assert not gradient[~mask].any()


def test_mixed_bfloat16_is_close_to_float32(case):
    layer = case.built(dtype="mixed_bfloat16")
    outputs = case.run(layer, junk=1e3)
    assert {weight.dtype for weight in layer.weights} <= {"float32"}
    dtype = "float32" if isinstance(layer, layers.PairHead) else "bfloat16"
    assert ops.dtype(outputs[0][0]) == dtype
    assert_close(outputs, case.expected(layer), tolerance=0.04)
    assert np.isfinite(to_numpy(total(case.run(layer, training=True))))


@pytest.mark.slow
def test_works_in_a_users_model_with_implicit_masks(case, tmp_path):
    """Each place has an id of its own, so that embeddings can hold the case's inputs."""
    layer = case.built()
    ids = [mask * np.arange(1, mask.size + 1).reshape(mask.shape) for mask in case.masks]
    inputs = [keras.Input([None] * (mask.ndim - 1), dtype="int32") for mask in case.masks]
    embedded = []
    for symbol, values in zip(inputs, case.inputs(), strict=True):
        table = np.vstack([np.full(DIM, 50.0), values.reshape(-1, DIM)])
        mask_zero = len(symbol.shape) > 1
        embedded.append(
            keras.layers.Embedding(*table.shape, mask_zero=mask_zero, weights=table)(symbol)
        )
    model = keras.Model(inputs, keras.tree.flatten(layer(*embedded)))
    assert_close(case.real_parts(model(ids)), case.expected(layer))

    before = model.get_weights()
    model.compile("adam", loss=["mse"] * len(model.outputs), jit_compile=False)
    model.fit(ids, keras.tree.map_structure(np.ones_like, model(ids)), batch_size=3, verbose=0)
    assert all(np.any(old != new) for old, new in zip(before, model.get_weights(), strict=True))
    assert_close(reloaded(model, tmp_path)(ids), model(ids), tolerance=1e-6)
