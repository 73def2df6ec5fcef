"""BERT as a cross-encoder (Devlin et al. 2019): one transformer over the joined pair."""

import logging
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kmatch.backbones.backbone import read_backbone
from kmatch.backbones.weights import read_weights
from kmatch.data.arrays import Ragged
from kmatch.data.packing import Batch, Texts, pack_pairs
from kmatch.data.pairs import LabelSchema
from kmatch.data.tokens import Tokens
from kmatch.layers import PooledDropout
from kmatch.layers.layout import Tensor, grid_masks, to_grids
from kmatch.layers.masked import masked_mean
from kmatch.matchers.transformer_matcher import TransformerMatcher
from kmatch.settings.matchers import BERTSettings

_SAMPLED_PAIRS, _PAIRS_AT_ONCE = 128, 16
_SLACK = 0.25  # A head that passes 0 or 1 by less than this is on the labels' scale already.

log = logging.getLogger(__name__)


@keras.saving.register_keras_serializable("kmatch")
class BERT(TransformerMatcher):
    """An MLP reads the first token. Other arguments are those of `TransformerMatcher`."""

    joins_pairs = True

    def __init__(self, *args: Any, head_activation: str = "tanh", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.arguments |= {"head_activation": head_activation}
        small = keras.initializers.TruncatedNormal(stddev=0.02)
        self.pooler = keras.layers.Dense(
            self.encoder.hidden_dim, head_activation, dtype="float32", name="pooler"
        )
        self.dropout = PooledDropout(self.encoder.dropout.rate, dtype="float32")
        self.logits = keras.layers.Dense(
            self.num_outputs, kernel_initializer=small, dtype="float32", name="logits"
        )

    def match(self, batch: Batch, training: bool) -> tuple[Tensor, Tensor, Tensor]:
        states, [first] = self.encoder(batch, training=training)
        logits = self.logits(self.dropout(self.pooler(first), training=training))
        [grid], [real] = to_grids(ops.cast(states, "float32"), batch), grid_masks(batch)
        [segments] = to_grids(batch["segments"], batch)
        a, b = (masked_mean(grid, real & ops.equal(segments, side)) for side in (0, 1))
        return logits, a, b

    @classmethod
    def from_settings(
        cls, settings: BERTSettings, tokens: Path, schema: LabelSchema, **kwargs: Any
    ) -> Self:
        backbone = read_backbone(settings.backbone)
        weights = read_weights(backbone)
        mixing = _head_mixing(backbone.head_labels, schema)
        for name in weights.keys() & {"logits/kernel", "logits/bias"}:
            trained = weights.pop(name)
            if mixing is not None:
                weights[name] = trained @ mixing
        if mixing is None:
            log.info("The backbone has no trained head for these labels, so it gets a new one.")
        activation = backbone.head_activation
        matcher = cls.pretrained(
            backbone, weights, settings, tokens, head_activation=activation, **kwargs
        )
        if mixing is not None and schema.task == "regression":
            matcher._rescale_head(tokens / "train")
        return matcher

    def _rescale_head(self, train: Path) -> None:
        """Makes a trained head span 0 to 1 on a sample of `train`, as scaled labels do.

        A reranker's logits span about 20. Fine-tuning would spend itself on shrinking them.
        """
        kernel, bias = self.logits.get_weights()
        if not kernel.any():
            return
        tokens = Tokens.open(train)
        rows = np.unique(np.linspace(0, len(tokens) - 1, _SAMPLED_PAIRS).astype(np.int64))
        logits = []
        for chunk in np.array_split(rows, -(-len(rows) // _PAIRS_AT_ONCE)):
            a, b = (_texts(side, chunk) for side in (tokens.token_ids_a, tokens.token_ids_b))
            batch = keras.tree.map_structure(
                ops.convert_to_tensor, pack_pairs(np, a, b, self.framing)
            )
            logits.extend(ops.convert_to_numpy(self(batch)["logits"]))
        low, high = np.min(logits), np.max(logits)
        if high > low and not (low > -_SLACK and high < 1 + _SLACK):
            self.logits.set_weights([kernel / (high - low), (bias - low) / (high - low)])


def _texts(token_ids: Ragged, rows: np.ndarray) -> Texts:
    padded = token_ids.padded(rows)
    return Texts(padded, padded, token_ids.lengths(rows).astype("int32"))


def _head_mixing(head_labels: tuple[str, ...], schema: LabelSchema) -> np.ndarray | None:
    """`[their logits, ours]`: how a trained head's logits give the run's. None if they cannot."""
    theirs = [label.casefold().removeprefix("label_") for label in head_labels]
    ours = [label.casefold() for label in schema.labels]
    if schema.task == "classification" and len(ours) > 2:
        return (
            np.equal.outer(theirs, ours).astype("float32")
            if sorted(theirs) == sorted(ours)
            else None
        )
    if len(theirs) == 1:
        return np.ones((1, 1))
    if len(theirs) == 2 and schema.task != "regression":
        positive = (schema.positive_label or "1").casefold()
        if positive in theirs or theirs == ["0", "1"]:
            is_positive = np.equal(theirs, positive if positive in theirs else "1")
            return np.where(is_positive, 1.0, -1.0)[:, None]
    return None
