"""This module implements BERT as a cross-encoder (Devlin et al. 2019)."""

import logging
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kmatch.backbones.backbone import Backbone
from kmatch.backbones.family import Weights
from kmatch.data.packing import Batch
from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.layers import ModuleChain, PooledDropout
from kmatch.layers.config import config_from_constructor
from kmatch.layers.layout import Tensor, grid_masks, to_grids
from kmatch.layers.masked import masked_mean
from kmatch.layers.transformer.activations import ACTIVATIONS
from kmatch.matchers import trained_head
from kmatch.matchers.matcher import Outputs
from kmatch.matchers.transformer_matcher import TransformerMatcher, backbone_of
from kmatch.settings.matchers import BERTSettings
from kmatch.storage.run import Run
from kmatch.tasks import Regression, task_for
from kmatch.tokenization.vocabulary import Vocabulary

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
        modules: The modules of a `ModuleChain` that takes the place of that layer.
        pooling: What the MLP reads: the first state (`"cls"`), or the states' `"mean"` or `"max"`.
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

    def __init__(
        self,
        *args: Any,
        head_activation: str = "tanh",
        modules: Sequence[dict[str, Any]] | None = None,
        pooling: str = "cls",
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.pooling = pooling
        small = keras.initializers.TruncatedNormal(stddev=0.02)
        if modules is None:
            width, activation = self.encoder.hidden_dim, ACTIVATIONS[head_activation]
            self.pooler = keras.layers.Dense(width, activation, dtype="float32", name="pooler")
        else:
            self.pooler = ModuleChain(modules, name="modules")
        self.dropout = PooledDropout(self.encoder.dropout.rate, dtype="float32")
        self.logits = keras.layers.Dense(
            self.num_outputs, kernel_initializer=small, dtype="float32", name="logits"
        )

    def build(self, input_shape: Any = None) -> None:
        self.logits.build((None, self.build_encoder_and(self.pooler)))
        self.feature_dim = self.encoder.hidden_dim

    def match(self, batch: Batch, training: bool) -> Outputs:
        states, firsts = self.encoder(batch, training=training)
        [pooled] = self.pooled(states, firsts, batch, self.pooling)
        [grid], [real] = to_grids(ops.cast(states, "float32"), batch), grid_masks(batch)
        [segments] = to_grids(batch["segments"], batch)
        a, b = (masked_mean(grid, real & ops.equal(segments, side)) for side in (0, 1))
        return self.head_logits(pooled, training), a, b, pooled

    def head_logits(self, head_input: Tensor, training: bool = False) -> Tensor:
        return self.logits(self.dropout(self.pooler(head_input), training=training))

    def read_out(self, pooled: Tensor) -> Tensor:
        return self.head_logits(pooled)

    @classmethod
    def from_settings(
        cls, settings: BERTSettings, run: Run, schema: LabelSchema, **kwargs: Any
    ) -> Self:
        backbone, vocabulary = backbone_of(run, settings), Vocabulary.load(run.tokens)
        weights, labels = cls.weights_of(backbone), backbone.head_labels
        kwargs |= backbone.head
        mixing = trained_head.mixing_by_names(labels, schema)
        if mixing is None and trained_head.can_mix_by_examples(labels, schema):
            own = kwargs | {"num_outputs": len(labels)}
            as_published = cls.pretrained(backbone, weights, settings, vocabulary, **own)
            rows, logits = as_published.sample_logits(run)
            examples = Pairs.open(run.pairs_of("train")).labels[rows]
            mixing = trained_head.mixing_by_examples(logits, examples, schema)
        weights = trained_head.mixed(weights, mixing)
        if mixing is None:
            log.info("The backbone has no trained head for these labels, so it gets a new one.")
        matcher = cls.pretrained(backbone, weights, settings, vocabulary, **kwargs)
        if mixing is not None and isinstance(task_for(schema), Regression):
            matcher._rescale_head(run)
        return matcher

    @staticmethod
    def weights_of(backbone: Backbone) -> Weights:
        """Returns the backbone's weights. Its modules count only if they are a cross-encoder's."""
        return backbone.read_weights(with_modules=bool(backbone.sentence.scorer))

    def _rescale_head(self, run: Run) -> None:
        """Rescales a trained head, so that its outputs on a sample of train span 0 to 1.

        Regression labels are scaled to that range. A reranker's logits span about 20, and
        fine-tuning would otherwise spend its steps on shrinking them.
        """
        kernel, bias = self.logits.get_weights()
        if not kernel.any():
            return
        _, logits = self.sample_logits(run)
        low, high = np.min(logits), np.max(logits)
        if high > low and not (low > -_SLACK and high < 1 + _SLACK):
            self.logits.set_weights([kernel / (high - low), (bias - low) / (high - low)])
