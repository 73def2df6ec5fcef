"""This module holds the base class of all regularizers."""

from typing import Any, Self

import keras
from keras import ops

from kmatch.layers.layout import Shape, Tensor


class Distance(keras.layers.Layer):
    """Measures how far apart the features of the a texts and those of the b texts are.

    A subclass implements `measure`. If it has trainable weights, they are a critic: training
    updates them to make the distance large, while the matcher learns to make it small.

    Call arguments:
        a, b: The features of the two sides, each `[pairs, dim]`.
        weights: Optional `[pairs]` weights. A pair of weight 0 has no effect.

    Returns:
        The distance, as a float32 scalar.

    Example:
        >>> class MeanGap(Distance):
        ...     def measure(self, a, b, shares):
        ...         return keras.ops.sum(keras.ops.square(keras.ops.matmul(shares, a - b)))
        >>> float(MeanGap()(keras.ops.ones((4, 3)), keras.ops.zeros((4, 3))))
        3.0
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    @classmethod
    def from_settings(cls, settings: Any) -> Self:
        """Returns the regularizer that a run's settings describe."""
        return cls()

    def measure(self, a: Tensor, b: Tensor, shares: Tensor) -> Tensor:
        """Returns the scalar distance between `a` and `b`, which are `[pairs, dim]`.

        `shares` holds each pair's weight. They sum to 1, or are all zero if no pair counts.
        """
        raise NotImplementedError

    def call(self, a: Tensor, b: Tensor, weights: Tensor | None = None) -> Tensor:
        return self.measure(a, b, shares_of(ops.ones_like(a[:, 0]) if weights is None else weights))

    def compute_output_shape(self, a_shape: Shape) -> Shape:
        return ()


def shares_of(weights: Tensor) -> Tensor:
    """Scales weights so that they sum to 1. If they are all zero, they stay so."""
    weights = ops.cast(weights, "float32")
    return ops.divide_no_nan(weights, ops.sum(weights))
