"""This module holds a dropout layer that draws few random numbers."""

from typing import Any

import keras
from keras import ops

from kmatch.layers.layout import Shape, Tensor

POOL_SIZE = 256


@keras.saving.register_keras_serializable("kmatch")
class PooledDropout(keras.layers.Layer):
    """Dropout in which each vector takes its mask from a small pool that every call draws anew.

    Each value is dropped with probability `rate`, as usual, but on a CPU looking a mask up costs
    a fraction of drawing it. The input and the output are `[..., dim]`.

    Args:
        rate: The share of values that are dropped when the layer is called with `training=True`.
    """

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate
        self.seed_generator = keras.random.SeedGenerator()
        self.supports_masking = True

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        *vectors, dim = ops.shape(inputs)
        kept = keras.random.uniform((POOL_SIZE, dim), seed=self.seed_generator) >= self.rate
        pool = ops.cast(kept, inputs.dtype) / (1 - self.rate)
        picks = keras.random.randint(vectors, 0, POOL_SIZE, seed=self.seed_generator)
        return inputs * ops.take(pool, picks, axis=0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "rate": self.rate}
