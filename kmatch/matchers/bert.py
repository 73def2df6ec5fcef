"""This module implements BERT as a cross-encoder (Devlin et al. 2019)."""

import logging
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kmatch.data.arrays import Ragged
from kmatch.data.packing import Batch, Texts, pack_pairs
from kmatch.data.pairs import LabelSchema
from kmatch.data.tokens import Tokens
from kmatch.layers import PooledDropout
from kmatch.layers.config import config_from_constructor
from kmatch.layers.layout import grid_masks, to_grids
from kmatch.layers.masked import masked_mean
from kmatch.matchers.matcher import Outputs
from kmatch.matchers.transformer_matcher import TransformerMatcher, backbone_of
from kmatch.settings.matchers import BERTSettings
from kmatch.storage.run import Run
from kmatch.tasks import Regression, task_for
from kmatch.tokenization.vocabulary import Vocabulary

_SAMPLED_PAIRS, _PAIRS_AT_ONCE = 128, 16
_SLACK = 0.25  # Outputs that overshoot 0 or 1 by less than this are on the labels' scale.

log = logging.getLogger(__name__)


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class BERT(TransformerMatcher):
    """A cross-encoder: one transformer reads the joined pair, and an MLP reads its first state.

    The features of each text are the mean of the states of its tokens.

    Args:
        *args: The arguments of `TransformerMatcher`.
        head_activation: The activation of the MLP's hidden layer.
        **kwargs: The keyword arguments of `TransformerMatcher`.

    `Matcher` describes the inputs and the outputs.

    Example:
        >>> ids, mask = keras.ops.array([[4, 7, 9]]), keras.ops.ones((1, 3), "bool")
        >>> pair = dict(token_ids_a=ids, padding_mask_a=mask, token_ids_b=ids, padding_mask_b=mask)
        >>> sizes = dict(vocabulary_size=10, max_positions=16, num_segments=2, num_layers=1)
        >>> encoder = dict(sizes, num_heads=2, hidden_dim=8, intermediate_dim=16)
        >>> outputs = BERT(encoder, prefix=[1], suffix=[2])(pair)
        >>> tuple(outputs["logits"].shape), tuple(outputs["features_a"].shape)
        ((1, 1), (1, 8))
    """

    joins_pairs = True

    def __init__(self, *args: Any, head_activation: str = "tanh", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        small = keras.initializers.TruncatedNormal(stddev=0.02)
        self.pooler = keras.layers.Dense(
            self.encoder.hidden_dim, head_activation, dtype="float32", name="pooler"
        )
        self.dropout = PooledDropout(self.encoder.dropout.rate, dtype="float32")
        self.logits = keras.layers.Dense(
            self.num_outputs, kernel_initializer=small, dtype="float32", name="logits"
        )

    def match(self, batch: Batch, training: bool) -> Outputs:
        states, [first] = self.encoder(batch, training=training)
        logits = self.logits(self.dropout(self.pooler(first), training=training))
        [grid], [real] = to_grids(ops.cast(states, "float32"), batch), grid_masks(batch)
        [segments] = to_grids(batch["segments"], batch)
        a, b = (masked_mean(grid, real & ops.equal(segments, side)) for side in (0, 1))
        return logits, a, b

    @classmethod
    def from_settings(
        cls, settings: BERTSettings, run: Run, schema: LabelSchema, **kwargs: Any
    ) -> Self:
        backbone = backbone_of(run, settings)
        weights = backbone.read_weights()
        mixing = _head_mixing(backbone.head_labels, schema)
        for name in weights.keys() & {"logits/kernel", "logits/bias"}:
            trained = weights.pop(name)
            if mixing is not None:
                weights[name] = trained @ mixing
        if mixing is None:
            log.info("The backbone has no trained head for these labels, so it gets a new one.")
        vocabulary, activation = Vocabulary.load(run.tokens), backbone.family.head_activation
        matcher = cls.pretrained(
            backbone, weights, settings, vocabulary, head_activation=activation, **kwargs
        )
        if mixing is not None and isinstance(task_for(schema), Regression):
            matcher._rescale_head(run.tokens_of("train"))
        return matcher

    def _rescale_head(self, train: Path) -> None:
        """Rescales a trained head, so that its outputs on a sample of `train` span 0 to 1.

        Regression labels are scaled to that range. A reranker's logits span about 20, and
        fine-tuning would otherwise spend its steps on shrinking them.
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
    """Returns the matrix that maps a pretrained head's logits to those that the run needs.

    It is `[head's logits, run's logits]`. It reorders classes, or takes the difference of two.
    Returns None if the head's labels do not correspond to the run's.
    """
    task = task_for(schema)
    theirs = [label.casefold().removeprefix("label_") for label in head_labels]
    ours = [label.casefold() for label in schema.labels]
    if task.num_outputs > 1:
        same_classes = sorted(theirs) == sorted(ours)
        return np.equal.outer(theirs, ours).astype("float32") if same_classes else None
    if len(theirs) == 1:
        return np.ones((1, 1))
    if len(theirs) == 2 and task.has_match_logit:
        positive = (schema.positive_label or "1").casefold()
        if positive in theirs or theirs == ["0", "1"]:
            is_positive = np.equal(theirs, positive if positive in theirs else "1")
            return np.where(is_positive, 1.0, -1.0)[:, None]
    return None
