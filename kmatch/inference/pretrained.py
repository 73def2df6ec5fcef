"""A model as it was published, with no run behind it.

An encoder's score is its similarity function, and a cross-encoder's comes from its trained head.
"""

from typing import Any

import numpy as np

from kmatch import backend
from kmatch.backbones.backbone import Backbone, read_backbone
from kmatch.data.pairs import LabelSchema
from kmatch.evaluation.checkpoint import Checkpoint
from kmatch.matchers import BERT, SBERT, Matcher, trained_head
from kmatch.settings.matchers import BERTSettings, SBERTSettings
from kmatch.tasks import task_for
from kmatch.tokenization.token_files import backbone_vocabulary
from kmatch.tokenization.tokenizers import Tokenizer
from kmatch.tokenization.vocabulary import Vocabulary

_MATCH_NAMES = ("entailment", "duplicate", "paraphrase", "equivalent", "relevant", "match")


def open_pretrained(name: str, precision: str) -> tuple[Checkpoint, Tokenizer]:
    backbone = read_backbone(name, setting=None)
    vocabulary = backbone_vocabulary(name, None, "sides" if backbone.has_prompts else "")
    schema = _schema_of(backbone.head_labels)
    build = _cross_encoder if backbone.head_labels else _encoder
    matcher = build(backbone, vocabulary, schema, dtype=backend.resolve_precision(precision))
    matcher.freeze()
    notes = {"matcher": matcher.name, "step": 0, "dev": {}}
    return Checkpoint(matcher, task_for(schema), notes), Tokenizer(vocabulary, backbone.max_length)


def _schema_of(labels: tuple[str, ...]) -> LabelSchema:
    """Returns the task of a head with these outputs. Of two, the second is the default match."""
    if len(labels) < 2:
        return LabelSchema("ranking" if labels else "regression")
    matches = [label for label in labels if label.casefold() in _MATCH_NAMES]
    positive = next(iter(matches), labels[1] if len(labels) == 2 else None)
    return LabelSchema("classification", labels, positive)


def _encoder(
    backbone: Backbone, vocabulary: Vocabulary, schema: LabelSchema, **options: Any
) -> Matcher:
    settings = SBERTSettings(max_length=backbone.max_length, head="cosine")
    return SBERT.from_backbone(
        backbone, vocabulary, settings, schema, name=settings.name, **options
    )


def _cross_encoder(
    backbone: Backbone, vocabulary: Vocabulary, schema: LabelSchema, **options: Any
) -> Matcher:
    settings, weights = BERTSettings(max_length=backbone.max_length), BERT.weights_of(backbone)
    if len(schema.labels) == 2:
        difference = [[1.0 if label == schema.positive_label else -1.0] for label in schema.labels]
        weights = trained_head.mixed(weights, np.array(difference))
    options |= {"num_outputs": task_for(schema).num_outputs, "name": settings.name}
    return BERT.pretrained(backbone, weights, settings, vocabulary, **backbone.head, **options)
