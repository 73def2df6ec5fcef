"""This module holds the layer normalization of a transformer's blocks."""

from typing import Any

import keras
from keras import ops

from kmatch.layers.layout import Tensor


class LayerNorm(keras.layers.LayerNormalization):
    """Normalizes the last axis, in the steps that ONNX Runtime recognizes and fuses into one."""

    def __init__(self, epsilon: float, use_bias: bool, **kwargs: Any) -> None:
        super().__init__(-1, epsilon, use_bias, **kwargs)

    def call(self, inputs: Tensor) -> Tensor:
        values = ops.cast(inputs, "float32")
        centred = values - ops.mean(values, -1, keepdims=True)
        variance = ops.mean(ops.square(centred), -1, keepdims=True)
        outputs = centred / ops.sqrt(variance + self.epsilon) * self.gamma
        return ops.cast(outputs + self.beta if self.center else outputs, self.compute_dtype)
