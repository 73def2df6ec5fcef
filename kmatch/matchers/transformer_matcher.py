"""This module holds the base class of matchers that fine-tune a pretrained transformer."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kmatch.backbones import hub
from kmatch.backbones.backbone import Backbone, read_backbone
from kmatch.backbones.family import Weights
from kmatch.data.batching import pack_rows
from kmatch.data.packing import Batch, Framing
from kmatch.data.tokens import Tokens
from kmatch.errors import UserError
from kmatch.layers import TransformerEncoder
from kmatch.layers.config import config_from_constructor
from kmatch.layers.layout import Tensor, grid_masks, to_grids
from kmatch.layers.masked import masked_max, masked_mean
from kmatch.matchers.matcher import Matcher
from kmatch.settings.matchers import TransformerSettings
from kmatch.storage.run import Run
from kmatch.tokenization.vocabulary import Vocabulary

POOLS = {"mean": masked_mean, "max": masked_max}
_SAMPLED_PAIRS, _PAIRS_AT_ONCE = 128, 16


@config_from_constructor
class TransformerMatcher(Matcher):
    """A matcher that reads its texts with a `TransformerEncoder`.

    Args:
        encoder: The arguments of `TransformerEncoder`.
        prefix: The ids of the special tokens that open a sequence, such as `[CLS]`.
        suffix: The ids of the special tokens that close each text, such as `[SEP]`.
        separator: The ids of any special tokens that open the second text of a joined pair.
        max_length: The most tokens in a sequence, special ones included. By default it is the
            encoder's `max_positions`.
        num_outputs: The number of logits for each pair.
        **kwargs: `symmetric` (see `Matcher`), and the arguments of `keras.Model`.
    """

    joins_pairs: bool  # Whether the two texts of a pair form one sequence, as in a cross-encoder.
    pooling: str

    def __init__(
        self,
        encoder: dict[str, Any],
        prefix: Sequence[int],
        suffix: Sequence[int],
        separator: Sequence[int] = (),
        max_length: int | None = None,
        num_outputs: int = 1,
        **kwargs: Any,
    ) -> None:
        max_length = max_length or encoder["max_positions"]
        special_ids = tuple(prefix), tuple(suffix), tuple(separator)
        framing = Framing(max_length, *special_ids, joined=self.joins_pairs)
        super().__init__(num_outputs, framing, **kwargs)
        self.encoder = TransformerEncoder(**encoder, dtype=self.dtype_policy, name="encoder")

    @classmethod
    def pretrained(
        cls,
        backbone: Backbone,
        weights: Weights,
        settings: TransformerSettings,
        vocabulary: Vocabulary,
        **kwargs: Any,
    ) -> Self:
        """Returns a built matcher that holds `weights`. Layers that they lack stay random."""
        encoder = {**backbone.encoder, "train_embeddings": bool(settings.train_embeddings)}
        if settings.dropout is not None:
            encoder |= {"dropout": settings.dropout, "attention_dropout": settings.dropout}
        if vocabulary.kind in ("sentencepiece", "bpe") and encoder["num_segments"]:
            # These tokenizers give both texts segment 0, so the model never learned another.
            segments = weights["encoder/segments/embeddings"]
            weights = weights | {"encoder/segments/embeddings": segments[[0] * len(segments)]}
        special_ids = (vocabulary.prefix, vocabulary.suffix, vocabulary.separator)
        matcher = cls(
            encoder, *special_ids, settings.max_length, symmetric=settings.symmetric, **kwargs
        )
        matcher.build(None)
        for name, variable in matcher.named_weights().items():
            if name.startswith("encoder/") or name in weights:
                if name not in weights or weights[name].shape != variable.shape:
                    raise UserError(
                        f"{backbone.subject}: its config.json and its weights differ in the shape "
                        f"of {name}."
                    )
                variable.assign(weights[name])
        return matcher

    def as_transformer(self) -> "TransformerMatcher":
        return self

    def token_table(self) -> np.ndarray:
        return self.encoder.token_embedding.get_weights()[0]

    def build_encoder_and(self, next_layer: keras.layers.Layer) -> int:
        """Builds the encoder and `next_layer` with no forward pass. Returns that layer's width."""
        shape = (None, self.encoder.hidden_dim)
        self.encoder.build(None)
        next_layer.build(shape)
        return next_layer.compute_output_shape(shape)[-1]

    def pooled(
        self, states: Tensor, firsts: list[Tensor], batch: Batch, pooling: str
    ) -> list[Tensor]:
        """Returns a float32 `[sequences, hidden_dim]` for each grid, from the encoder's outputs."""
        if pooling == "cls":
            return [ops.cast(first, "float32") for first in firsts]
        grids = to_grids(ops.cast(states, "float32"), batch)
        return list(map(POOLS[pooling], grids, grid_masks(batch)))

    def read_out(self, pooled: Tensor) -> Tensor:
        """Maps pooled states to a cross-encoder's logits, or to a bi-encoder's embeddings."""
        raise NotImplementedError

    def sample_logits(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        """Returns evenly spaced rows of train, and the logits for them."""
        tokens = Tokens.open(run.tokens_of("train"))
        rows = np.unique(np.linspace(0, len(tokens) - 1, _SAMPLED_PAIRS).astype(np.int64))
        logits = []
        for chunk in np.array_split(rows, -(-len(rows) // _PAIRS_AT_ONCE)):
            batch = pack_rows(tokens, chunk, self.framing)
            outputs = self(keras.tree.map_structure(ops.convert_to_tensor, batch))
            logits.append(ops.convert_to_numpy(outputs["logits"]))
        return rows, np.concatenate(logits)


def backbone_of(run: Run, settings: TransformerSettings) -> Backbone:
    """Reads the backbone that `settings` names, at the hub revision that the run recorded."""
    return read_backbone(hub.at_revision(settings.backbone, run.training_manifest.get("revision")))
