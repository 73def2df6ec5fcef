"""This module holds the k-max pooling layer."""

from typing import Any

import keras
from keras import ops

from kmatch.layers.layout import Shape, Tensor
from kmatch.layers.masked import or_all_real


@keras.saving.register_keras_serializable("kmatch")
class KMaxPooling(keras.layers.Layer):
    """Keeps the `k` largest values of each channel over all real positions, in descending order.

    Args:
        k: The number of values to keep. If there are fewer real positions, the rest are zero.

    Call arguments:
        inputs: A `[batch, ..., channels]` tensor.
        mask: An optional `[batch, ...]` mask, which is true at real positions.

    Returns:
        The largest values, `[batch, k, channels]`.

    Example:
        >>> values = keras.ops.array([[[1.0], [5.0], [3.0]]])
        >>> keras.ops.convert_to_numpy(KMaxPooling(2)(values)).tolist()
        [[[5.0], [3.0]]]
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
