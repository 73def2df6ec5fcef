"""A sentence encoder as it was published, with no run behind it. Its score is the cosine."""

import re
import tempfile
from pathlib import Path

from kmatch import backend
from kmatch.backbones.backbone import read_backbone
from kmatch.data.pairs import LabelSchema
from kmatch.errors import UserError
from kmatch.evaluation.checkpoint import Checkpoint
from kmatch.matchers import SBERT
from kmatch.settings.matchers import SBERTSettings
from kmatch.tasks import Regression
from kmatch.tokenization.pretrained_vocabulary import read_vocabulary
from kmatch.tokenization.tokenizers import Tokenizer


def open_pretrained(name: str, precision: str) -> tuple[Checkpoint, Tokenizer]:
    try:
        return _open(name, precision)
    except UserError as error:  # It blames a flag of training.
        raise UserError(re.sub("^`backbone(?:=([^`]*)`|`: )", r"\1", error.message)) from None


def _open(name: str, precision: str) -> tuple[Checkpoint, Tokenizer]:
    backbone = read_backbone(name)
    if backbone.head_labels:
        raise UserError(
            f"{name} reads pairs, not single texts. Make a run of it first: train with "
            f"`matcher=bert` `backbone={name}` `max_steps=0`."
        )
    vocabulary = read_vocabulary(backbone.folder, name)
    settings = SBERTSettings(backbone=name, max_length=backbone.max_length, head="cosine")
    with tempfile.TemporaryDirectory() as tokens:
        vocabulary.save(Path(tokens))
        matcher = SBERT.from_settings(
            settings,
            Path(tokens),
            LabelSchema("regression"),
            dtype=backend.resolve_precision(precision),
            name=settings.name,
        )
    matcher.freeze()
    notes = {"matcher": settings.name, "step": 0, "dev": {}}
    return Checkpoint(matcher, Regression(), notes), Tokenizer(vocabulary, backbone.max_length)
