"""What every regularizer has in common."""

from typing import Any, Self

import keras
from keras import ops

from kmatch.layers.layout import Shape, Tensor


class Distance(keras.layers.Layer):
    """A float32 scalar from `[pairs, dim]` features a side and an optional weight a pair.

    A pair of weight 0 has no effect. A distance with trainable weights has a critic, which
    training updates to make the distance large.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    @classmethod
    def from_settings(cls, settings: Any) -> Self:
        return cls()

    def measure(self, a: Tensor, b: Tensor, shares: Tensor) -> Tensor:
        """`shares` is `[pairs]`. It sums to 1, or is all zero when no pair counts."""
        raise NotImplementedError

    def call(self, a: Tensor, b: Tensor, weights: Tensor | None = None) -> Tensor:
        return self.measure(a, b, shares_of(ops.ones_like(a[:, 0]) if weights is None else weights))

    def compute_output_shape(self, a_shape: Shape) -> Shape:
        return ()


def shares_of(weights: Tensor) -> Tensor:
    weights = ops.cast(weights, "float32")
    return ops.divide_no_nan(weights, ops.sum(weights))
