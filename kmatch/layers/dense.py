"""This module holds the weight-normalized dense layer that RE2 is built from."""

import math
from typing import Any

import keras
from keras import ops

from kmatch.layers.layout import Shape, Tensor


@keras.saving.register_keras_serializable("kmatch")
class NormalizedDense(keras.layers.Layer):
    """A dense layer with weight normalization (Salimans and Kingma 2016).

    It learns the direction and the length of each unit's weights separately. It maps `[..., dim]`
    to `[..., units]`.

    Args:
        units: The width of the output.
        gelu: Whether to apply GELU to the output.
    """

    def __init__(self, units: int, gelu: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.gelu = gelu
        self.frozen = False
        self.supports_masking = True

    def build(self, input_shape: Any) -> None:
        length = math.sqrt(2 if self.gelu else 1)  # This is He initialization.
        normal = keras.initializers.RandomNormal(stddev=length / math.sqrt(input_shape[-1]))
        # The kernel is normalised in float32, whatever the compute dtype.
        self.direction = self.add_weight(
            (input_shape[-1], self.units), normal, autocast=False, name="direction"
        )
        self.length = self.add_weight(
            (self.units,), keras.initializers.Constant(length), autocast=False, name="length"
        )
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    @property
    def kernel(self) -> Tensor:
        """The `[dim, units]` weights that the direction and the length amount to."""
        if self.frozen:
            return self.direction
        squared_norm = ops.sum(ops.square(self.direction), axis=0)
        return self.direction * (self.length * ops.rsqrt(squared_norm))

    def freeze(self) -> None:
        """Stores the normalized kernel, to save that work on each call. Do not train afterwards."""
        self.direction.assign(self.kernel)
        self.length.assign(ops.abs(self.length))  # An unfrozen copy then has the same kernel.
        self.frozen = True

    def call(self, inputs: Tensor) -> Tensor:
        outputs = ops.add(ops.matmul(inputs, ops.cast(self.kernel, inputs.dtype)), self.bias)
        return ops.gelu(outputs, approximate=True) if self.gelu else outputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "gelu": self.gelu}
