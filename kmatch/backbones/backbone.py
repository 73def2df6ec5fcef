"""This module opens a pretrained transformer, and refuses one that kmatch cannot reproduce."""

import dataclasses
from pathlib import Path

import safetensors

from kmatch.backbones import hub
from kmatch.backbones.bert import Bert
from kmatch.backbones.distilbert import DistilBert
from kmatch.backbones.electra import Electra
from kmatch.backbones.family import Family, Json, Unsupported, Weights
from kmatch.backbones.presets import PRESETS
from kmatch.backbones.roberta import Roberta
from kmatch.backbones.sentence_config import SentenceConfig, read_sentence_config
from kmatch.errors import UserError
from kmatch.storage import artifacts

# The keys are the values of `model_type` in the `config.json` of transformers.
FAMILIES: dict[str, Family] = {
    "bert": Bert(),
    "distilbert": DistilBert(),
    "electra": Electra(),
    "roberta": Roberta(),
    "xlm-roberta": Roberta(),
}


@dataclasses.dataclass(frozen=True)
class Backbone:
    """Describes a pretrained transformer on disk. Its weights are read only on request."""

    subject: str  # How an error message names the model: see `hub.subject_of`.
    folder: Path
    family: Family
    encoder: Json  # The arguments of `TransformerEncoder`.
    max_length: int  # The number of tokens at which the model's own library cuts a text.
    head_labels: tuple[str, ...]  # The classes of its trained head. Empty if it has no head.
    sentence: SentenceConfig

    def read_weights(self) -> Weights:
        """Returns the weights of the encoder and of any head, under a matcher's names for them."""
        try:
            return self.family.read_weights(self.folder, self.encoder, bool(self.head_labels))
        except (KeyError, ValueError, FileNotFoundError, safetensors.SafetensorError) as error:
            raise UserError(
                f"{self.subject}: the weights in {self.folder} are missing or damaged ({error}). "
                "kmatch reads model.safetensors, or a keras-hub preset's model.weights.h5."
            ) from None


def read_backbone(name: str, setting: str | None = "backbone") -> Backbone:
    """Reads the configs of a hub model, a keras-hub preset or a folder, downloading it if need be.

    Errors blame `setting`, or name the model alone if that is None.
    """
    folder, subject = hub.model_folder(name, setting), hub.subject_of(name, setting)
    if not (folder / "config.json").is_file():
        raise UserError(f"{subject} has no config.json. Pass a saved model's own folder.")
    config = artifacts.read_json(folder / "config.json")
    try:
        head_labels = _head_labels(config)
        family = _family_of(config)
        encoder = family.encoder_arguments(config)
        sentence = read_sentence_config(folder, config, has_one_output=len(head_labels) == 1)
    except Unsupported as problem:
        raise UserError(
            f"{subject} has {problem}, which kmatch does not support. Choose a model of the BERT "
            "(MiniLM, E5), DistilBERT, ELECTRA, RoBERTa or XLM-R families."
        ) from None
    except KeyError as error:
        raise UserError(f"{subject} has no {error} in its settings.") from None
    max_length = (
        artifacts.read_optional_json(folder / "sentence_bert_config.json").get("max_seq_length")
        or artifacts.read_optional_json(folder / "tokenizer_config.json").get("model_max_length")
        or encoder["max_positions"]
    )
    max_length = int(min(max_length, encoder["max_positions"]))
    return Backbone(subject, folder, family, encoder, max_length, head_labels, sentence)


def _family_of(config: Json) -> Family:
    """Returns the family that a `config.json` names. Only a keras-hub preset has `class_name`."""
    if "class_name" in config:
        if config["class_name"] not in PRESETS:
            raise Unsupported(f"a {config['class_name']}")
        return PRESETS[config["class_name"]]
    if config["model_type"] not in FAMILIES:
        raise Unsupported(f"the {config['model_type']} architecture")
    for key in ("auto_map", "is_decoder", "pruned_heads", "quantization_config"):
        if config.get(key):
            raise Unsupported("code of its own" if key == "auto_map" else f"{key} set")
    return FAMILIES[config["model_type"]]


def _head_labels(config: Json) -> tuple[str, ...]:
    architectures = config.get("architectures") or []
    if not any(name.endswith("SequenceClassification") for name in architectures):
        return ()
    labels = config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
    return tuple(labels[index] for index in sorted(labels, key=int))
