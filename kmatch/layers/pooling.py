"""k-max pooling."""

from typing import Any

import keras
from keras import ops

from kmatch.layers.layout import Shape, Tensor
from kmatch.layers.masked import or_all_real


@keras.saving.register_keras_serializable("kmatch")
class KMaxPooling(keras.layers.Layer):
    """For each channel, its `k` largest values over all real positions, in descending order.

    Takes `[batch, ..., channels]` with an optional `[batch, ...]` mask, and returns
    `[batch, k, channels]`. With fewer than `k` real positions, the rest are zero.
    """

    def __init__(self, k: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k = k

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        batch, channels = ops.shape(inputs)[0], inputs.shape[-1]
        real = ops.reshape(or_all_real(mask, inputs), (batch, -1, 1))
        values = ops.where(real, ops.reshape(inputs, (batch, -1, channels)), float("-inf"))
        values = ops.pad(values, [(0, 0), (0, self.k), (0, 0)], constant_values=float("-inf"))
        largest, _ = ops.top_k(ops.swapaxes(values, 1, 2), self.k)
        count = ops.sum(ops.cast(real, "int32"), axis=1, keepdims=True)
        return ops.swapaxes(ops.where(ops.arange(self.k) < count, largest, 0), 1, 2)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.k, input_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "k": self.k}
