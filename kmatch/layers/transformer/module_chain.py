"""This module holds the layers that a checkpoint applies to a pooled vector."""

from collections.abc import Sequence
from typing import Any

import keras

from kmatch.layers.layout import Tensor
from kmatch.layers.masked import unit_length
from kmatch.layers.transformer.activations import ACTIVATIONS


class ModuleChain(keras.layers.Layer):
    """Applies dense layers and normalizations to `[texts, dim]` vectors, in float32.

    Args:
        modules: A dict for each, with its `kind`. A `"dense"` one has `units`, `activation` and
            `use_bias`, a `"norm"` has `epsilon` and `use_bias`, and `"unit_length"` has no more.
            The weights of the nth are named `module_n`.
    """

    def __init__(self, modules: Sequence[dict[str, Any]], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.chain = [_layer(f"module_{n}", **module) for n, module in enumerate(modules)]

    def build(self, input_shape: Any) -> None:
        for layer in self.chain:
            layer.build(input_shape)
            input_shape = layer.compute_output_shape(input_shape)

    def compute_output_shape(self, input_shape: Any) -> Any:
        for layer in self.chain:
            input_shape = layer.compute_output_shape(input_shape)
        return input_shape

    def call(self, vectors: Tensor) -> Tensor:
        for layer in self.chain:
            vectors = layer(vectors)
        return vectors


def _layer(name: str, kind: str, **module: Any) -> keras.layers.Layer:
    common = {"name": name, "dtype": "float32"}
    if kind == "dense":
        activation = ACTIVATIONS[module["activation"]]
        return keras.layers.Dense(module["units"], activation, module["use_bias"], **common)
    if kind == "norm":
        return keras.layers.LayerNormalization(-1, module["epsilon"], module["use_bias"], **common)
    return keras.layers.Activation(unit_length, **common)
