"""This module implements decomposable attention (Parikh et al. 2016)."""

from typing import Any

import keras
from keras import ops

from kmatch.data.packing import Batch
from kmatch.layers import Alignment, FeedForward
from kmatch.layers.config import config_from_constructor
from kmatch.layers.layout import Tensor, grid_masks, to_grids, to_tokens
from kmatch.layers.masked import masked_sum
from kmatch.matchers.aligning_matcher import AligningMatcher
from kmatch.matchers.matcher import Maps, Outputs
from kmatch.settings.matchers import DecAttSettings


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class DecAtt(AligningMatcher):
    """Aligns each token with the other text, compares it with the result, and sums over tokens.

    These are the paper's three steps: attend, compare and aggregate. Word order plays no part.

    Args:
        vocabulary_size: The number of rows in the embedding table.
        embedding_dim: The width of the embedding table.
        num_outputs: The number of logits for each pair.
        max_length: The most tokens that are read of each text.
        train_embeddings: Whether training updates the embedding table.
        hidden_dim: The width of the hidden layers, and of each text's features.
        alignment_sharpness: The initial scale of attention. The paper has 1.
        dropout: The share of values that are dropped in training.
        **kwargs: `symmetric` (see `Matcher`), and the arguments of `keras.Model`.

    `Matcher` describes the inputs and the outputs.

    Example:
        >>> ids, mask = keras.ops.array([[4, 7, 9]]), keras.ops.ones((1, 3), "bool")
        >>> pair = dict(token_ids_a=ids, padding_mask_a=mask, token_ids_b=ids, padding_mask_b=mask)
        >>> outputs = DecAtt(vocabulary_size=10, embedding_dim=8, hidden_dim=16)(pair)
        >>> tuple(outputs["logits"].shape), tuple(outputs["features_a"].shape)
        ((1, 1), (1, 16))
    """

    def __init__(
        self,
        vocabulary_size: int,
        embedding_dim: int,
        num_outputs: int = 1,
        max_length: int = DecAttSettings.max_length,
        train_embeddings: bool = False,
        hidden_dim: int = DecAttSettings.hidden_dim,
        alignment_sharpness: float = DecAttSettings.alignment_sharpness,
        dropout: float = DecAttSettings.dropout,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            vocabulary_size, embedding_dim, num_outputs, max_length, train_embeddings, **kwargs
        )
        dtype = self.dtype_policy
        self.projection = keras.layers.Dense(
            hidden_dim, use_bias=False, dtype=dtype, name="projection"
        )
        self.attend = FeedForward(hidden_dim, dropout=dropout, dtype=dtype, name="attend")
        self.alignment = Alignment(alignment_sharpness, dtype=dtype, name="alignment")
        self.compare = FeedForward(hidden_dim, dropout=dropout, dtype=dtype, name="compare")
        self.aggregate = FeedForward(hidden_dim, dropout=dropout, dtype="float32", name="aggregate")
        self.logits = keras.layers.Dense(
            num_outputs,
            kernel_initializer=keras.initializers.RandomNormal(stddev=0.01),
            dtype="float32",
            name="logits",
        )

    def match_and_align(self, batch: Batch, training: bool) -> tuple[Outputs, Maps]:
        masks = grid_masks(batch)
        tokens = self.projection(self.embed_tokens(batch))  # [tokens, hidden]
        keys = to_grids(self.attend(tokens, training=training), batch)
        *grids, attention = self.alignment(
            *to_grids(tokens, batch), *masks, *keys, return_attention=True
        )
        aligned = to_tokens(grids, batch)
        compared = self.compare(ops.concatenate([tokens, aligned], axis=-1), training=training)
        a, b = map(masked_sum, to_grids(ops.cast(compared, "float32"), batch), masks)
        sides = ops.concatenate([a, b], axis=1)
        return (self.head_logits(sides, training), a, b, sides), {"attention": attention}

    def head_logits(self, head_input: Tensor, training: bool = False) -> Tensor:
        def head(*sides: Tensor) -> Tensor:
            return self.logits(self.aggregate(ops.concatenate(sides, axis=-1), training=training))

        return self.apply_head(head, *ops.split(head_input, 2, axis=1))
