"""A model as it was published, with no run behind it.

An encoder's score is its similarity function, and a cross-encoder's comes from its trained head. A
folder that kmatch exported for Hugging Face also has its run's task and last layer.
"""

import logging
from typing import Any

import numpy as np

from kmatch import backend
from kmatch.backbones.backbone import Backbone, read_backbone
from kmatch.data.pairs import LabelSchema
from kmatch.evaluation.checkpoint import Checkpoint
from kmatch.matchers import BERT, SBERT, Matcher, trained_head
from kmatch.settings.matchers import BERTSettings, SBERTSettings
from kmatch.storage import exports
from kmatch.tasks import task_for, task_from_dict
from kmatch.tokenization.token_files import backbone_vocabulary
from kmatch.tokenization.tokenizers import Tokenizer
from kmatch.tokenization.vocabulary import Vocabulary

_MATCH_NAMES = ("entailment", "duplicate", "paraphrase", "equivalent", "relevant", "match")

log = logging.getLogger(__name__)


def open_pretrained(name: str, precision: str) -> tuple[Checkpoint, Tokenizer]:
    backbone = read_backbone(name, setting=None)
    vocabulary = backbone_vocabulary(name, None, "sides" if backbone.has_prompts else "")
    if any(vocabulary.prompts):
        log.info("The model's prompts are added: %r to text_a, %r to text_b.", *vocabulary.prompts)
    schema = _schema_of(backbone.head_labels)
    options = {"dtype": backend.resolve_precision(precision)}
    notes = exports.read_huggingface_notes(backbone.folder)
    if backbone.head_labels:
        matcher = _cross_encoder(backbone, vocabulary, schema, **options)
    else:
        matcher = _encoder(backbone, vocabulary, bool(notes), **options)
    matcher.freeze()
    task = task_from_dict(notes["task"]) if notes else task_for(schema)
    checkpoint = Checkpoint(matcher, task, {"matcher": matcher.name, "step": 0, "dev": {}})
    return checkpoint, Tokenizer(vocabulary, backbone.max_length)


def _schema_of(labels: tuple[str, ...]) -> LabelSchema:
    """Returns the task of a head with these outputs. Of two, the second is the default match."""
    if len(labels) < 2:
        return LabelSchema("ranking" if labels else "regression")
    matches = [label for label in labels if label.casefold() in _MATCH_NAMES]
    positive = next(iter(matches), labels[1] if len(labels) == 2 else None)
    return LabelSchema("classification", labels, positive)


def _encoder(backbone: Backbone, vocabulary: Vocabulary, has_head: bool, **options: Any) -> Matcher:
    head = dict(np.load(backbone.folder / exports.HUGGINGFACE_HEAD)) if has_head else {}
    inputs, outputs = head["kernel"].shape if head else (1, 1)
    settings = SBERTSettings(
        max_length=backbone.max_length, head="concat" if inputs > 1 else "cosine"
    )
    options |= {"name": settings.name, "num_outputs": outputs}
    matcher = SBERT.from_backbone(backbone, vocabulary, settings, **options)
    matcher.set_linear_head(**head or {"kernel": np.ones((1, 1)), "bias": np.zeros(1)})
    return matcher


def _cross_encoder(
    backbone: Backbone, vocabulary: Vocabulary, schema: LabelSchema, **options: Any
) -> Matcher:
    settings, weights = BERTSettings(max_length=backbone.max_length), BERT.weights_of(backbone)
    if len(schema.labels) == 2:
        difference = [[1.0 if label == schema.positive_label else -1.0] for label in schema.labels]
        weights = trained_head.mixed(weights, np.array(difference))
    options |= {"num_outputs": task_for(schema).num_outputs, "name": settings.name}
    return BERT.pretrained(backbone, weights, settings, vocabulary, **backbone.head, **options)
