"""This module holds a plain multilayer perceptron."""

from typing import Any

import keras

from kmatch.layers.dropout import PooledDropout
from kmatch.layers.layout import Shape, Tensor


@keras.saving.register_keras_serializable("kmatch")
class FeedForward(keras.layers.Layer):
    """A stack of dense ReLU layers, which maps `[..., dim]` to `[..., hidden_dim]`.

    Args:
        hidden_dim: The width of each layer.
        num_layers: The number of layers.
        dropout: The share of values that are dropped before each layer in training.
    """

    def __init__(
        self, hidden_dim: int, num_layers: int = 2, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.hidden_dim = hidden_dim
        self.dropout = PooledDropout(dropout, dtype=self.dtype_policy)
        self.projections = [
            keras.layers.Dense(hidden_dim, "relu", dtype=self.dtype_policy, name=f"layer_{index}")
            for index in range(num_layers)
        ]
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        for index, projection in enumerate(self.projections):
            projection.build((None, self.hidden_dim if index else input_shape[-1]))

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        for projection in self.projections:
            inputs = projection(self.dropout(inputs, training=training))
        return inputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.hidden_dim)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "hidden_dim": self.hidden_dim,
            "num_layers": len(self.projections),
            "dropout": self.dropout.rate,
        }
