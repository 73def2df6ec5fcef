"""Single layers keep the promises that the shared tests in `test_layers.py` cannot check."""

import keras
import numpy as np
import pytest
from keras import ops

from kmatch import backend, layers
from tests.support import oracles
from tests.support.models import assert_close, gradients_of, randomize, to_numpy, weights_of


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def built(layer, dim):
    layer.build((None, dim))
    return randomize(layer)


@pytest.mark.parametrize("kernel_size", [1, 3, 7])
def test_a_convolution_never_crosses_texts(kernel_size):
    encoder = built(layers.ConvEncoder(5, kernel_size=kernel_size), dim=4)
    lengths = [1, 1, 6, 2, 1, 3, 3]
    tokens, positions = normal(sum(lengths), 4), np.hstack([np.arange(n) for n in lengths])
    texts = np.split(tokens, np.cumsum(lengths)[:-1])
    expected = np.vstack([oracles.conv_encoder(weights_of(encoder), text) for text in texts])
    assert_close(encoder(tokens, positions=positions.astype("int32")), expected)


def test_a_convolution_sees_zeros_at_masked_places_anywhere_in_a_text():
    encoder = built(layers.ConvEncoder(5, num_layers=1, kernel_size=5), dim=4)
    mask = np.array([[0, 0, 1, 1, 1, 1], [1, 0, 1, 1, 0, 1]], bool)
    texts = normal(2, 6, 4)
    expected = np.stack(
        [oracles.conv_encoder(weights_of(encoder), x) for x in texts * mask[..., None]]
    )
    assert_close(to_numpy(encoder(texts, mask=mask))[mask], expected[mask])


def test_a_mask_travels_through_a_stack_of_layers():
    ids = [keras.Input([None], dtype="int32") for _ in "ab"]
    embed, encode = keras.layers.Embedding(9, 4, mask_zero=True), layers.ConvEncoder(4)
    a, b = (encode(layers.NormalizedDense(4)(embed(side))) for side in ids)
    aligned_a, aligned_b = layers.Alignment()(a, b)
    fused = layers.PooledDropout(0.1)(layers.FeedForward(8)(layers.Fusion(4)(a, aligned_a)))
    outputs = [layers.KMaxPooling(3)(fused), ops.sum(aligned_a, axis=1), ops.sum(aligned_b, axis=1)]
    model = randomize(keras.Model(ids, outputs))
    padded = model([np.array([[1, 2, 0, 0]]), np.array([[3, 4, 5, 0, 0]])])
    assert_close(padded, model([np.array([[1, 2]]), np.array([[3, 4, 5]])]))


def test_freezing_changes_no_output_even_once_the_weights_are_copied():
    layer, inputs = built(layers.NormalizedDense(8), dim=4), normal(3, 4)
    expected = oracles.normalized_dense(weights_of(layer), inputs)
    layer.freeze()
    copy = built(layers.NormalizedDense(8), dim=4)
    copy.set_weights(layer.get_weights())
    assert_close([layer(inputs), copy(inputs)], [expected, expected])


def test_dropout_keeps_the_mean_and_draws_anew_for_each_vector_and_call():
    dropout = layers.PooledDropout(0.2)
    first, second = (to_numpy(dropout(np.ones((20, 50, 64)), training=True)) for _ in range(2))
    assert set(first.flat) == {0, 1.25}
    assert np.mean(first == 0) == pytest.approx(0.2, abs=0.01)
    assert np.mean((first == 0) & (second == 0)) == pytest.approx(0.2**2, abs=0.005)
    assert len(np.unique(first.reshape(-1, 64), axis=0)) > 200


@pytest.mark.parametrize(
    "sizes", [[(1, 1)], [(1, 4), (1, 2)], [(4, 1)], [(2, 6), (5, 3), (0, 0), (1, 1)]], ids=str
)
@pytest.mark.parametrize("dim", [2, 25])  # Narrower and wider than their projections.
def test_the_spatial_gru_on_real_cells_equals_a_cell_by_cell_loop(sizes, dim):
    gru = built(layers.SpatialGRU(3), dim=dim)
    grid = np.full((len(sizes), *np.max(sizes, axis=0)), -1, "int32")
    cells, expected = np.zeros((0, dim), "float32"), np.zeros((*grid.shape, 3))
    for pair, (height, width) in enumerate(sizes):
        signals = normal(height, width, dim)
        numbers = len(cells) + np.arange(height * width)
        grid[pair, :height, :width] = numbers.reshape(height, width)
        cells = np.vstack([cells, signals.reshape(-1, dim)])
        expected[pair, :height, :width] = oracles.spatial_gru(weights_of(gru), signals)

    def run(inputs):
        return gru(ops.reshape(inputs[0], (-1, dim)), grid=inputs[1])

    assert_close(run([cells, grid]), expected)
    assert_close(backend.compiled(run, [cells, grid])([cells, grid]), expected)


@pytest.mark.parametrize("dim", [2, 17])
def test_the_spatial_grus_gradients_pass_a_numerical_check(dim):
    gru, signals = built(layers.SpatialGRU(2), dim=dim), keras.Variable(normal(2, 3, 4, dim))
    mask = np.ones((2, 3, 4), bool)
    mask[1, 2:] = mask[1, :, 3:] = False
    values = {"signals": to_numpy(signals.value), **weights_of(gru)}

    def numpy_loss(w):
        grids = [w["signals"][0], w["signals"][1, :2, :3]]
        return sum(np.sin(oracles.spatial_gru(w, grid)).sum() for grid in grids)

    def loss():
        return ops.sum(ops.sin(gru(signals.value, mask=mask)))

    for name, gradient in zip(values, gradients_of(loss, [signals, *gru.weights]), strict=True):
        numerical = oracles.numerical_gradient(
            lambda value, name=name: numpy_loss(values | {name: value}), values[name]
        )
        assert_close(gradient, numerical)


def test_a_bad_argument_is_named():
    with pytest.raises(ValueError, match="kernel_size=4"):
        layers.ConvEncoder(8, kernel_size=4)
    with pytest.raises(ValueError, match="features='all'"):
        layers.PairHead(1, 8, "all")
