"""This module opens a pretrained transformer, and refuses one that kmatch cannot reproduce."""

import dataclasses
from pathlib import Path

import safetensors

from kmatch.backbones import hub
from kmatch.backbones.bert import Bert
from kmatch.backbones.deberta import Deberta
from kmatch.backbones.distilbert import DistilBert
from kmatch.backbones.electra import Electra
from kmatch.backbones.family import Family, Json, Unsupported, Weights
from kmatch.backbones.modernbert import ModernBert
from kmatch.backbones.mpnet import MPNet
from kmatch.backbones.presets import PRESETS
from kmatch.backbones.roberta import Roberta, XLMRoberta
from kmatch.backbones.sentence_config import Module, SentenceConfig, read_sentence_config
from kmatch.backbones.transformers_family import read_layers, read_safetensors
from kmatch.errors import UserError
from kmatch.storage import artifacts

# The keys are the values of `model_type` in the `config.json` of transformers.
FAMILIES: dict[str, Family] = {
    "bert": Bert(),
    "deberta-v2": Deberta(),
    "distilbert": DistilBert(),
    "electra": Electra(),
    "modernbert": ModernBert(),
    "mpnet": MPNet(),
    "roberta": Roberta(),
    "xlm-roberta": XLMRoberta(),
}
LONGEST = 8192  # No text is read past this many tokens, whatever its model allows.


@dataclasses.dataclass(frozen=True)
class Backbone:
    """Describes a pretrained transformer. Its weights are downloaded and read only on request."""

    name: str
    setting: str | None  # The setting that an error blames.
    folder: Path
    family: Family
    encoder: Json  # The arguments of `TransformerEncoder`.
    head: Json  # The arguments of `BERT` that shape its head, whether or not it has a trained one.
    max_length: int  # The number of tokens at which the model's own library cuts a text.
    head_labels: tuple[str, ...]  # The classes of its trained head. Empty if it has no head.
    sentence: SentenceConfig

    @property
    def subject(self) -> str:
        """How an error message names the model."""
        return hub.subject_of(self.name, self.setting)

    @property
    def has_prompts(self) -> bool:
        return any(self.sentence.prompts)

    def module_layers(self) -> dict[str, Module]:
        """Returns the sentence-transformers modules with weights, by a matcher's name for each."""
        named = {f"modules/module_{n}": module for n, module in enumerate(self.sentence.modules)}
        named |= {"logits": self.sentence.scorer} if self.sentence.scorer else {}
        return {name: module for name, module in named.items() if module.layer}

    def read_weights(self, with_modules: bool) -> Weights:
        """Returns the weights of the encoder and of any head, under a matcher's names for them."""
        folder = hub.model_folder(self.name, self.setting)
        has_head = bool(self.head_labels) and not self.sentence.scorer
        try:
            weights = self.family.read_weights(folder, self.encoder, has_head)
            for name, module in self.module_layers().items() if with_modules else ():
                stored = read_safetensors(folder / module.path)
                weights |= read_layers(stored, {name: module.layer})
        except (KeyError, ValueError, FileNotFoundError, safetensors.SafetensorError) as error:
            raise UserError(
                f"{self.subject}: the weights in {folder} are missing or damaged ({error}). "
                "kmatch reads model.safetensors, or a keras-hub preset's model.weights.h5."
            ) from None
        return weights


def read_backbone(name: str, setting: str | None = "backbone") -> Backbone:
    """Reads the configs of a hub model, a keras-hub preset or a folder, but not its weights.

    Errors blame `setting`, or name the model alone if that is None.
    """
    folder = hub.model_folder(name, setting, with_weights=False)
    subject = hub.subject_of(name, setting)
    if not (folder / "config.json").is_file():
        raise UserError(f"{subject} has no config.json. Pass a saved model's own folder.")
    config = artifacts.read_json(folder / "config.json")
    try:
        labels, family = _head_labels(config), _family_of(config)
        encoder, head = family.encoder_arguments(config), family.head_arguments(config)
        sentence = read_sentence_config(folder, name, config, len(labels))
    except Unsupported as problem:
        raise UserError(
            f"{subject} has {problem}, which kmatch does not support. Choose a model of the BERT "
            "(MiniLM, E5), ModernBERT, DeBERTa-v3, MPNet, DistilBERT, ELECTRA, RoBERTa or XLM-R "
            "families."
        ) from None
    except KeyError as error:
        raise UserError(f"{subject} has no {error} in its settings.") from None
    if sentence.scorer:
        head = {"pooling": sentence.pooling, "modules": [m.arguments for m in sentence.modules]}
        labels = _labels(config, sentence.scorer.arguments["units"])
    max_length = (
        artifacts.read_optional_json(folder / "sentence_bert_config.json").get("max_seq_length")
        or artifacts.read_optional_json(folder / "tokenizer_config.json").get("model_max_length")
        or LONGEST
    )
    max_length = int(min(max_length, encoder["max_positions"], LONGEST))
    return Backbone(name, setting, folder, family, encoder, head, max_length, labels, sentence)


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
    return _labels(config, len(config.get("id2label", range(2))))


def _labels(config: Json, count: int) -> tuple[str, ...]:
    """Returns the names of a head's `count` outputs."""
    named = config.get("id2label", {})
    if len(named) != count:
        return tuple(f"LABEL_{index}" for index in range(count))
    return tuple(named[index] for index in sorted(named, key=int))
