"""This module holds the transformer encoder."""

import functools
from collections.abc import Sequence
from typing import Any

import keras

from kmatch.layers.config import config_from_constructor
from kmatch.layers.dropout import PooledDropout
from kmatch.layers.layout import Tensor
from kmatch.layers.transformer import attention
from kmatch.layers.transformer.block import TransformerBlock
from kmatch.layers.transformer.norm import LayerNorm


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class TransformerEncoder(keras.layers.Layer):
    """An encoder, by default BERT's, in which everything but attention runs on real tokens only.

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
        positions: How attention learns of order: a `kind` from `attention.BY_KIND`, with that
            class's own arguments. By default there are only position embeddings.
        gated: Whether half of a doubly wide hidden layer gates the other half.
        norm_first: Whether blocks normalize their inputs, and the encoder its output. Otherwise
            blocks normalize their outputs.
        no_bias: Which of `"attention"`, `"feed_forward"` and `"norm"` have no biases.
        kept_heads: For each block of a narrowed encoder, the numbers of the heads that it has left.
        kept_units: For each such block, the width that takes the place of `intermediate_dim`.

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
        positions: dict[str, Any] | None = None,
        gated: bool = False,
        norm_first: bool = False,
        no_bias: Sequence[str] = (),
        kept_heads: Sequence[Sequence[int]] = (),
        kept_units: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hidden_dim = hidden_dim
        dtype = self.dtype_policy
        options = dict(positions or {"kind": "plain"})
        sizes = (num_heads, hidden_dim, max_positions, epsilon, kept_heads)
        self.positions = attention.BY_KIND[options.pop("kind")](
            *sizes, **options, dtype=dtype, name="offsets"
        )
        table = functools.partial(keras.layers.Embedding, output_dim=hidden_dim, dtype="float32")
        self.token_embedding = table(vocabulary_size, trainable=train_embeddings, name="tokens")
        self.position_embedding = None
        if self.positions.is_embedded:
            self.position_embedding = table(max_positions, name="positions")
        self.segment_embedding = table(num_segments, name="segments") if num_segments else None
        norm = functools.partial(LayerNorm, epsilon, "norm" not in no_bias, dtype=dtype)
        self.norm = norm(name="norm")
        self.dropout = PooledDropout(dropout, dtype=dtype)
        widths = zip(
            [len(own) * hidden_dim // num_heads for own in kept_heads] or [hidden_dim] * num_layers,
            kept_units or [intermediate_dim] * num_layers,
            strict=True,
        )
        block = (activation, gated, norm_first, no_bias, epsilon, dropout, attention_dropout)
        self.blocks = [
            TransformerBlock(hidden_dim, dim, units, *block, n == 0, dtype=dtype, name=f"block_{n}")
            for n, (dim, units) in enumerate(widths)
        ]
        self.final_norm = norm(name="final_norm") if norm_first else None

    def build(self, batch_shape: Any = None) -> None:
        tables = [self.token_embedding, self.position_embedding, self.segment_embedding]
        for table in filter(None, [*tables, self.positions]):
            table.build(None)
        for layer in filter(None, [self.norm, *self.blocks, self.final_norm]):
            layer.build((None, self.hidden_dim))

    def call(self, batch: dict[str, Any], training: bool = False) -> tuple[Tensor, list[Tensor]]:
        states = self.embed(self.token_embedding(batch["token_ids"]), batch, training)
        return self.apply_blocks(states, batch, range(len(self.blocks)), training)

    def embed(self, vectors: Tensor, batch: dict[str, Any], training: bool = False) -> Tensor:
        """Turns the tokens' `[tokens, hidden_dim]` vectors into the first block's input."""
        if self.position_embedding:
            vectors += self.position_embedding(batch["positions"])
        if self.segment_embedding:
            vectors += self.segment_embedding(batch["segments"])
        return self.dropout(self.norm(vectors), training=training)

    def apply_blocks(
        self, states: Tensor, batch: dict[str, Any], numbers: range, training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        """Applies some of the blocks. Only the encoder's last one gives the first states."""
        attentions = self.positions.for_blocks(batch, len(self.blocks), training)
        for number in numbers:
            is_last = number == len(self.blocks) - 1
            states, firsts = self.blocks[number](
                states, attention=attentions[number], with_firsts=is_last, training=training
            )
        if is_last and self.final_norm:
            return self.final_norm(states), list(map(self.final_norm, firsts))
        return states, firsts
