"""This module implements RE2 (Yang et al. 2019)."""

import math
from typing import Any

import keras
from keras import ops

from kmatch.data.packing import Batch
from kmatch.layers import Alignment, ConvEncoder, Fusion, NormalizedDense, PairHead, PooledDropout
from kmatch.layers.config import config_from_constructor
from kmatch.layers.layout import Tensor, grid_masks, to_grids, to_tokens
from kmatch.layers.masked import masked_max
from kmatch.matchers.aligning_matcher import AligningMatcher
from kmatch.matchers.matcher import Maps, Outputs
from kmatch.settings.matchers import RE2Settings


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class RE2(AligningMatcher):
    """Matches texts with residual blocks, each of which encodes, aligns and fuses their tokens.

    Max pooling then gives one vector for each text, and an MLP turns the two into logits.

    Args:
        vocabulary_size: The number of rows in the embedding table.
        embedding_dim: The width of the embedding table.
        num_outputs: The number of logits for each pair.
        max_length: The most tokens that are read of each text.
        train_embeddings: Whether training updates the embedding table.
        hidden_dim: The width of the hidden layers, and of each text's features.
        blocks: The number of blocks.
        encoder_layers: The number of convolutions in each block.
        kernel_size: The number of tokens that a convolution spans. It must be odd.
        alignment: Whether attention compares `"projected"` tokens, or the tokens themselves
            (`"identity"`).
        alignment_sharpness: A factor on the initial scale of attention. The paper has 1.
        head_features: What the head reads: see `PairHead`.
        dropout: The share of values that are dropped in training.
        **kwargs: `symmetric` (see `Matcher`), and the arguments of `keras.Model`.

    `Matcher` describes the inputs and the outputs.

    Example:
        >>> ids, mask = keras.ops.array([[4, 7, 9]]), keras.ops.ones((1, 3), "bool")
        >>> pair = dict(token_ids_a=ids, padding_mask_a=mask, token_ids_b=ids, padding_mask_b=mask)
        >>> outputs = RE2(vocabulary_size=10, embedding_dim=8, hidden_dim=16)(pair)
        >>> tuple(outputs["logits"].shape), tuple(outputs["features_a"].shape)
        ((1, 1), (1, 16))
    """

    def __init__(
        self,
        vocabulary_size: int,
        embedding_dim: int,
        num_outputs: int = 1,
        max_length: int = RE2Settings.max_length,
        train_embeddings: bool = False,
        hidden_dim: int = RE2Settings.hidden_dim,
        blocks: int = RE2Settings.blocks,
        encoder_layers: int = RE2Settings.encoder_layers,
        kernel_size: int = RE2Settings.kernel_size,
        alignment: str = RE2Settings.alignment,
        alignment_sharpness: float = RE2Settings.alignment_sharpness,
        head_features: str = RE2Settings.head_features,
        dropout: float = RE2Settings.dropout,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            vocabulary_size, embedding_dim, num_outputs, max_length, train_embeddings, **kwargs
        )
        dtype = self.dtype_policy
        block = (hidden_dim, encoder_layers, kernel_size, alignment, alignment_sharpness, dropout)
        self.dropout = PooledDropout(dropout, dtype=dtype)
        self.blocks = [_Block(*block, dtype=dtype, name=f"block_{n}") for n in range(blocks)]
        self.head = PairHead(
            num_outputs, hidden_dim, head_features, dropout, dtype=dtype, name="head"
        )

    def match_and_align(self, batch: Batch, training: bool) -> tuple[Outputs, Maps]:
        embedded = self.dropout(self.embed_tokens(batch), training=training)  # [tokens, dim]
        output, attention = self.blocks[0](embedded, batch, training=training)
        maps, residual = {"attention in block 1": attention}, None
        for number, block in enumerate(self.blocks[1:], 2):
            # The paper's augmented residual joins the sum of earlier outputs to the embeddings.
            residual = output if residual is None else (residual + output) * math.sqrt(0.5)
            tokens = ops.concatenate([residual, embedded], axis=-1)
            output, maps[f"attention in block {number}"] = block(tokens, batch, training=training)
        a, b = map(masked_max, to_grids(output, batch), grid_masks(batch))  # [pairs, hidden]
        sides = ops.concatenate([a, b], axis=1)
        return (self.head_logits(sides, training), a, b, sides), maps

    def head_logits(self, head_input: Tensor, training: bool = False) -> Tensor:
        return self.apply_head(self.head, *ops.split(head_input, 2, axis=1), training=training)

    @property
    def logits(self) -> NormalizedDense:
        """The output layer, under the name that every matcher gives it."""
        return self.head.logits

    def freeze(self) -> None:
        layers = [self.head.hidden, self.head.logits]
        for block in self.blocks:
            layers += [*block.encoder.convolutions, *block.fusion.comparisons, block.fusion.merge]
            layers += [block.projection] if block.projection else []
        for layer in layers:
            layer.freeze()


class _Block(keras.layers.Layer):
    """Encodes, aligns and fuses tokens. Returns `[tokens, hidden_dim]` and a's attention to b."""

    def __init__(
        self,
        hidden_dim: int,
        encoder_layers: int,
        kernel_size: int,
        alignment: str,
        sharpness: float,
        dropout: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if alignment not in ("projected", "identity"):
            raise ValueError(
                f"`alignment` must be 'projected' or 'identity'. Received: alignment={alignment!r}"
            )
        dtype = self.dtype_policy
        self.encoder = ConvEncoder(
            hidden_dim, encoder_layers, kernel_size, dropout, dtype=dtype, name="encoder"
        )
        self.dropout = PooledDropout(dropout, dtype=dtype)
        self.projection = None
        if alignment == "projected":
            self.projection = NormalizedDense(hidden_dim, dtype=dtype, name="projection")
        self.alignment = Alignment(sharpness * hidden_dim**-0.5, dtype=dtype, name="alignment")
        self.fusion = Fusion(hidden_dim, dropout, dtype=dtype, name="fusion")

    def build(self, tokens_shape: Any) -> None:
        encoded_shape = (None, tokens_shape[-1] + self.encoder.hidden_dim)
        self.encoder.build(tokens_shape)
        if self.projection:
            self.projection.build(encoded_shape)
        self.alignment.build()
        self.fusion.build(encoded_shape)

    def call(self, tokens: Tensor, batch: Batch, training: bool = False) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(tokens, positions=batch["positions"], training=training)
        tokens = ops.concatenate([tokens, encoded], axis=-1)
        keys = []
        if self.projection:
            keys = to_grids(self.projection(self.dropout(tokens, training=training)), batch)
        *aligned, attention = self.alignment(
            *to_grids(tokens, batch), *grid_masks(batch), *keys, return_attention=True
        )
        return self.fusion(tokens, to_tokens(aligned, batch), training=training), attention
