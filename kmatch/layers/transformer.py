"""This module holds the transformer encoder of BERT and its relatives."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from kmatch import backend
from kmatch.layers.config import config_from_constructor
from kmatch.layers.dropout import PooledDropout
from kmatch.layers.layout import Tensor, grid_masks, to_grids, to_tokens
from kmatch.layers.masked import LOWEST

ACTIVATIONS = {
    "gelu": functools.partial(ops.gelu, approximate=False),
    "gelu_tanh": functools.partial(ops.gelu, approximate=True),
    "relu": ops.relu,
    "silu": ops.silu,
}


@functools.cache
def _fused(activation: str) -> Callable[[Tensor], Tensor]:
    """Returns the activation as one compiled kernel that computes in float32, for training."""
    function = ACTIVATIONS[activation]
    return backend.fused(lambda x: ops.cast(function(ops.cast(x, "float32")), x.dtype))


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class TransformerEncoder(keras.layers.Layer):
    """A BERT-style encoder, in which everything but attention runs on real tokens only.

    Args:
        vocabulary_size: The number of rows in the token embedding table.
        max_positions: The most tokens that a sequence can have.
        num_segments: The number of segment embeddings, or 0 for none.
        num_layers: The number of transformer blocks.
        num_heads: The number of attention heads in each block.
        hidden_dim: The width of the states.
        intermediate_dim: The width of the hidden layer in each block's feed-forward network.
        activation: That layer's activation: `"gelu"`, `"gelu_tanh"`, `"relu"` or `"silu"`.
        epsilon: The epsilon of layer normalization.
        dropout: The share of the states' values that are dropped in training.
        attention_dropout: The share of attention weights that are dropped in training.
        train_embeddings: Whether training updates the token embedding table.

    Call arguments:
        batch: A packed batch: see `kmatch.data.packing`.
        training: Whether to apply dropout.

    Returns:
        The `[tokens, hidden_dim]` states, and a list that has, for each grid, the first token's
        state in each sequence, `[sequences, hidden_dim]`. The last block computes the two apart, so
        a compiled graph that reads only the first states skips most of that block's work.
    """

    def __init__(
        self,
        vocabulary_size: int,
        max_positions: int,
        num_segments: int,
        num_layers: int,
        num_heads: int,
        hidden_dim: int,
        intermediate_dim: int,
        activation: str = "gelu",
        epsilon: float = 1e-12,
        dropout: float = 0.1,
        attention_dropout: float = 0.1,
        train_embeddings: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hidden_dim = hidden_dim
        dtype = self.dtype_policy
        table = functools.partial(keras.layers.Embedding, output_dim=hidden_dim, dtype="float32")
        self.token_embedding = table(vocabulary_size, trainable=train_embeddings, name="tokens")
        self.position_embedding = table(max_positions, name="positions")
        self.segment_embedding = table(num_segments, name="segments") if num_segments else None
        self.norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=dtype, name="norm")
        self.dropout = PooledDropout(dropout, dtype=dtype)
        block = (num_heads, hidden_dim, intermediate_dim, activation, epsilon)
        self.blocks = [
            _Block(*block, dropout, attention_dropout, dtype=dtype, name=f"block_{index}")
            for index in range(num_layers)
        ]

    def build(self, batch_shape: Any = None) -> None:
        for table in filter(
            None, [self.token_embedding, self.position_embedding, self.segment_embedding]
        ):
            table.build(None)
        for layer in (self.norm, *self.blocks):
            layer.build((None, self.hidden_dim))

    def call(self, batch: dict[str, Any], training: bool = False) -> tuple[Tensor, list[Tensor]]:
        states = self.token_embedding(batch["token_ids"])
        states += self.position_embedding(batch["positions"])
        if self.segment_embedding:
            states += self.segment_embedding(batch["segments"])
        states = self.dropout(self.norm(states), training=training)
        for block in self.blocks[:-1]:
            states = block(states, batch, training=training)
        return self.blocks[-1](states, batch, with_firsts=True, training=training)


class _Block(keras.layers.Layer):
    """Applies self-attention and then a feed-forward network, normalizing after each."""

    def __init__(
        self,
        num_heads: int,
        hidden_dim: int,
        intermediate_dim: int,
        activation: str,
        epsilon: float,
        dropout: float,
        attention_dropout: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads, self.hidden_dim = num_heads, hidden_dim
        dtype = self.dtype_policy
        dense = functools.partial(keras.layers.Dense, dtype=dtype)
        norm = functools.partial(keras.layers.LayerNormalization, epsilon=epsilon, dtype=dtype)
        self.query_key_value = dense(3 * hidden_dim, name="query_key_value")
        self.attention_dropout = PooledDropout(attention_dropout, dtype=dtype)
        self.attention_output = dense(hidden_dim, name="attention_output")
        self.attention_norm = norm(name="attention_norm")
        self.expansion = dense(intermediate_dim, name="expansion")
        self.activation = activation
        self.contraction = dense(hidden_dim, name="contraction")
        self.output_norm = norm(name="output_norm")
        self.dropout = PooledDropout(dropout, dtype=dtype)

    def build(self, states_shape: Any) -> None:
        for layer in (self.query_key_value, self.attention_output, self.expansion):
            layer.build(states_shape)
        self.contraction.build((None, self.expansion.units))
        self.attention_norm.build(states_shape)
        self.output_norm.build(states_shape)

    def call(
        self,
        states: Tensor,
        batch: dict[str, Any],
        with_firsts: bool = False,
        training: bool = False,
    ) -> Any:
        grids = zip(to_grids(self.query_key_value(states), batch), grid_masks(batch), strict=True)
        inputs = [(*self._split_heads(grid), mask) for grid, mask in grids]
        attend = functools.partial(self._attend, training=training)
        attended = to_tokens([attend(*each) for each in inputs], batch)
        outputs = self._feed_forward(states, attended, training)
        if not with_firsts:
            return outputs
        firsts = [
            self._feed_forward(
                ops.take(states, grid[:, 0], axis=0),
                attend(queries[:, :, :1], keys, values, mask)[:, 0],
                training,
            )
            for grid, (queries, keys, values, mask) in zip(batch["grids"], inputs, strict=True)
        ]
        return outputs, firsts

    def _split_heads(self, grid: Tensor) -> list[Tensor]:
        """Returns the queries, keys and values, each `[sequences, heads, width, head_dim]`."""
        count, width, _ = ops.shape(grid)
        shape = (count, width, 3 * self.num_heads, self.hidden_dim // self.num_heads)
        return ops.split(ops.swapaxes(ops.reshape(grid, shape), 1, 2), 3, axis=1)

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, training: bool
    ) -> Tensor:
        # Every sequence has its special tokens, so no row is wholly masked.
        padding = ops.cast(ops.where(mask, 0, LOWEST), queries.dtype)[:, None, None]
        scores = ops.matmul(queries * keys.shape[-1] ** -0.5, ops.swapaxes(keys, 2, 3)) + padding
        weights = ops.cast(ops.softmax(ops.cast(scores, "float32")), values.dtype)
        attended = ops.matmul(self.attention_dropout(weights, training=training), values)
        count, _, width, _ = ops.shape(queries)
        return ops.reshape(ops.swapaxes(attended, 1, 2), (count, width, self.hidden_dim))

    def _feed_forward(self, states: Tensor, attended: Tensor, training: bool) -> Tensor:
        attended = self.dropout(self.attention_output(attended), training=training)
        states = self.attention_norm(states + attended)
        activate = _fused(self.activation) if training else ACTIVATIONS[self.activation]
        transformed = self.contraction(activate(self.expansion(states)))
        return self.output_norm(states + self.dropout(transformed, training=training))
