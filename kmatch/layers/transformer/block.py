"""This module holds one block of a transformer encoder."""

import functools
from collections.abc import Collection
from typing import Any

import keras
from keras import ops

from kmatch.layers.dropout import PooledDropout
from kmatch.layers.layout import Tensor
from kmatch.layers.transformer.activations import activate
from kmatch.layers.transformer.attention import Attention
from kmatch.layers.transformer.norm import LayerNorm


class _Dense(keras.layers.Dense):
    """A dense layer whose float32 product TensorFlow does not fuse with its bias.

    With only AVX2, the fused kernel runs at about half the speed of the plain product.
    """

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if not self.use_bias or self.compute_dtype != "float32":
            return super().call(inputs)
        # This adds the bias. TensorFlow's graph optimizer would fuse `+ bias` or `- (-bias)`.
        return ops.matmul(inputs, self.kernel) - (self.bias - 2 * self.bias)


class TransformerBlock(keras.layers.Layer):
    """Applies self-attention and then a feed-forward network, each with a residual connection.

    It takes the arguments of `TransformerEncoder`, `attention_dim`, which is the width of all its
    heads together, and `is_first`. Under `norm_first`, the first block does not normalize its
    input, because the embeddings were normalized just before.
    """

    def __init__(
        self,
        hidden_dim: int,
        attention_dim: int,
        intermediate_dim: int,
        activation: str,
        gated: bool,
        norm_first: bool,
        no_bias: Collection[str],
        epsilon: float,
        dropout: float,
        attention_dropout: float,
        is_first: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.attention_dim, self.intermediate_dim = attention_dim, intermediate_dim
        self.activation, self.gated, self.norm_first = activation, gated, norm_first
        dtype = self.dtype_policy
        attention, feed_forward = (
            functools.partial(_Dense, use_bias=part not in no_bias, dtype=dtype)
            for part in ("attention", "feed_forward")
        )
        norm = functools.partial(LayerNorm, epsilon, "norm" not in no_bias, dtype=dtype)
        self.query_key_value = attention(3 * attention_dim, name="query_key_value")
        self.attention_dropout = PooledDropout(attention_dropout, dtype=dtype)
        self.attention_output = attention(hidden_dim, name="attention_output")
        self.attention_norm = None if norm_first and is_first else norm(name="attention_norm")
        self.expansion = feed_forward((1 + gated) * intermediate_dim, name="expansion")
        self.contraction = feed_forward(hidden_dim, name="contraction")
        self.output_norm = norm(name="output_norm")
        self.dropout = PooledDropout(dropout, dtype=dtype)

    def build(self, states_shape: Any) -> None:
        for layer in (self.query_key_value, self.expansion):
            layer.build(states_shape)
        self.attention_output.build((None, self.attention_dim))
        self.contraction.build((None, self.intermediate_dim))
        for norm in filter(None, (self.attention_norm, self.output_norm)):
            norm.build(states_shape)

    def call(
        self,
        states: Tensor,
        *,
        attention: Attention,
        with_firsts: bool = False,
        training: bool = False,
    ) -> tuple[Tensor, list[Tensor]]:
        """Returns `[tokens, dim]` and, if asked, each grid's first states, `[sequences, dim]`."""
        attended, firsts = self.attend(states, attention, with_firsts, training)
        return self._finish(states, attended, training), [
            self._finish(ops.take(states, grid[:, 0], axis=0), first, training)
            for grid, first in zip(attention.grids, firsts, strict=False)
        ]

    def attend(
        self, states: Tensor, attention: Attention, with_firsts: bool, training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        """Returns the heads' outputs, `[tokens, attention_dim]`, and any for the first tokens."""
        inputs = self.attention_norm(states) if self.norm_first and self.attention_norm else states

        def dropout(weights: Tensor) -> Tensor:
            return self.attention_dropout(weights, training=training)

        return attention(inputs, self.query_key_value, dropout, with_firsts)

    def add_attended(self, states: Tensor, attended: Tensor, training: bool = False) -> Tensor:
        states += self.dropout(self.attention_output(attended), training=training)
        if self.attention_norm and not self.norm_first:
            return self.attention_norm(states)
        return states

    def expand(self, states: Tensor, training: bool = False) -> Tensor:
        """Returns the feed-forward network's hidden layer, `[tokens, intermediate_dim]`."""
        inputs = self.output_norm(states) if self.norm_first else states
        return activate(self.expansion(inputs), self.activation, self.gated, training)

    def add_expanded(self, states: Tensor, expanded: Tensor, training: bool = False) -> Tensor:
        states += self.dropout(self.contraction(expanded), training=training)
        return states if self.norm_first else self.output_norm(states)

    def _finish(self, states: Tensor, attended: Tensor, training: bool) -> Tensor:
        states = self.add_attended(states, attended, training)
        return self.add_expanded(states, self.expand(states, training), training)
