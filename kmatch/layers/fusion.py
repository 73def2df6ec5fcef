"""This module holds RE2's fusion layer."""

from typing import Any

import keras
from keras import ops

from kmatch.layers.dense import NormalizedDense
from kmatch.layers.dropout import PooledDropout
from kmatch.layers.layout import Shape, Tensor


@keras.saving.register_keras_serializable("kmatch")
class Fusion(keras.layers.Layer):
    """Compares each token with what it was aligned to: side by side, by difference and by product.

    Args:
        hidden_dim: The width of each comparison, and of the output that merges the three.
        dropout: The share of values that are dropped before the merge in training.

    Call arguments:
        tokens: The tokens, `[..., dim]`.
        aligned: What each token was aligned to, in the same shape.
        training: Whether to apply dropout.

    Returns:
        The fused tokens, `[..., hidden_dim]`.
    """

    def __init__(self, hidden_dim: int, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden_dim = hidden_dim
        self.comparisons = [
            NormalizedDense(hidden_dim, dtype=self.dtype_policy, name=name)
            for name in ("side_by_side", "difference", "product")
        ]
        self.dropout = PooledDropout(dropout, dtype=self.dtype_policy)
        self.merge = NormalizedDense(hidden_dim, dtype=self.dtype_policy, name="merge")
        self.supports_masking = True

    def build(self, tokens_shape: Any) -> None:
        for comparison in self.comparisons:
            comparison.build((None, 2 * tokens_shape[-1]))
        self.merge.build((None, 3 * self.hidden_dim))

    def call(self, tokens: Tensor, aligned: Tensor, training: bool = False) -> Tensor:
        views = [aligned, tokens - aligned, tokens * aligned]
        compared = [
            comparison(ops.concatenate([tokens, view], axis=-1))
            for comparison, view in zip(self.comparisons, views, strict=True)
        ]
        return self.merge(self.dropout(ops.concatenate(compared, axis=-1), training=training))

    def compute_output_shape(self, tokens_shape: Shape) -> Shape:
        return (*tokens_shape[:-1], self.hidden_dim)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "hidden_dim": self.hidden_dim, "dropout": self.dropout.rate}
