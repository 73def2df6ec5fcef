"""RE2 (Yang et al. 2019): residual blocks that encode, align and fuse."""

import math
from typing import Any

import keras
from keras import ops

from kmatch.data.packing import Batch
from kmatch.layers import Alignment, ConvEncoder, Fusion, NormalizedDense, PairHead, PooledDropout
from kmatch.layers.layout import Tensor, grid_masks, to_grids, to_tokens
from kmatch.layers.masked import masked_max
from kmatch.matchers.aligning_matcher import AligningMatcher
from kmatch.matchers.matcher import Maps, Outputs
from kmatch.settings.matchers import RE2Settings


@keras.saving.register_keras_serializable("kmatch")
class RE2(AligningMatcher):
    """The arguments after `num_outputs` are described in `RE2Settings`."""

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
        self.arguments |= {
            "hidden_dim": hidden_dim,
            "blocks": blocks,
            "encoder_layers": encoder_layers,
            "kernel_size": kernel_size,
            "alignment": alignment,
            "alignment_sharpness": alignment_sharpness,
            "head_features": head_features,
            "dropout": dropout,
        }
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
            # The augmented residual: all earlier outputs, beside the embeddings.
            residual = output if residual is None else (residual + output) * math.sqrt(0.5)
            tokens = ops.concatenate([residual, embedded], axis=-1)
            output, maps[f"attention in block {number}"] = block(tokens, batch, training=training)
        a, b = map(masked_max, to_grids(output, batch), grid_masks(batch))  # [pairs, hidden]
        logits = self.apply_head(self.head, a, b, training=training)
        return (logits, a, b), maps

    @property
    def logits(self) -> NormalizedDense:
        return self.head.logits

    def freeze(self) -> None:
        layers = [self.head.hidden, self.head.logits]
        for block in self.blocks:
            layers += [*block.encoder.convolutions, *block.fusion.comparisons, block.fusion.merge]
            layers += [block.projection] if block.projection else []
        for layer in layers:
            layer.freeze()


class _Block(keras.layers.Layer):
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
