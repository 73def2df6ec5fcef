"""This module holds the head that turns two texts' vectors into logits."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from kmatch.layers.dense import NormalizedDense
from kmatch.layers.dropout import PooledDropout
from kmatch.layers.layout import Shape, Tensor

PAIR_FEATURES: dict[str, Callable[[Tensor, Tensor], list[Tensor]]] = {
    "simple": lambda a, b: [a, b],
    "full": lambda a, b: [a, b, a - b, a * b],
    "symmetric": lambda a, b: [a, b, ops.abs(a - b), a * b],
}


@keras.saving.register_keras_serializable("kmatch")
class PairHead(keras.layers.Layer):
    """RE2's prediction layer, which is an MLP over features of two vectors.

    Args:
        num_outputs: The number of logits.
        hidden_dim: The width of the hidden layer.
        features: What the MLP reads. `"simple"` is a and b, `"full"` adds a - b and a * b, and
            `"symmetric"` adds |a - b| and a * b.
        dropout: The share of values that are dropped before each layer in training.

    Call arguments:
        a, b: The two texts' vectors, each `[batch, dim]`.
        training: Whether to apply dropout.

    Returns:
        The float32 logits, `[batch, num_outputs]`.
    """

    def __init__(
        self,
        num_outputs: int,
        hidden_dim: int,
        features: str = "full",
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if features not in PAIR_FEATURES:
            raise ValueError(
                f"`features` must be one of {list(PAIR_FEATURES)}. Received: features={features!r}"
            )
        self.features = features
        self.dropout = PooledDropout(dropout, dtype=self.dtype_policy)
        self.hidden = NormalizedDense(hidden_dim, dtype=self.dtype_policy, name="hidden")
        # Logits rounded to bfloat16 would tie.
        self.logits = NormalizedDense(num_outputs, gelu=False, dtype="float32", name="logits")

    def build(self, a_shape: Any) -> None:
        self.hidden.build((None, len(PAIR_FEATURES[self.features](0.0, 0.0)) * a_shape[-1]))
        self.logits.build((None, self.hidden.units))

    def call(self, a: Tensor, b: Tensor, training: bool = False) -> Tensor:
        features = ops.concatenate(PAIR_FEATURES[self.features](a, b), axis=-1)
        hidden = self.hidden(self.dropout(features, training=training))
        return self.logits(self.dropout(hidden, training=training))

    def compute_output_shape(self, a_shape: Shape) -> Shape:
        return (a_shape[0], self.logits.units)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_outputs": self.logits.units,
            "hidden_dim": self.hidden.units,
            "features": self.features,
            "dropout": self.dropout.rate,
        }
