"""A sentence encoder as it was published, with no run behind it. Its score is the cosine."""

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
    backbone = read_backbone(name, setting=None)
    if backbone.head_labels:
        raise UserError(
            f"{name} reads pairs, not single texts. Make a run of it first: train with "
            f"`matcher=bert` `backbone={name}` `max_steps=0`."
        )
    vocabulary = read_vocabulary(backbone.folder, name)
    settings = SBERTSettings(backbone=name, max_length=backbone.max_length, head="cosine")
    options = {"dtype": backend.resolve_precision(precision), "name": settings.name}
    schema = LabelSchema("regression")
    matcher = SBERT.from_backbone(backbone, vocabulary, settings, schema, **options)
    matcher.freeze()
    notes = {"matcher": settings.name, "step": 0, "dev": {}}
    return Checkpoint(matcher, Regression(), notes), Tokenizer(vocabulary, backbone.max_length)
