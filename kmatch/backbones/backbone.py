"""What a checkpoint says about itself. Whatever we cannot reproduce exactly is refused by name."""

import dataclasses
from pathlib import Path
from typing import Any

from kmatch.backbones import hub
from kmatch.errors import UserError
from kmatch.storage import artifacts

Json = dict[str, Any]

_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}
_FAMILIES = {
    "bert": "bert",
    "distilbert": "distilbert",
    "electra": "electra",
    "roberta": "roberta",
    "xlm-roberta": "roberta",  # The same network, behind another tokenizer.
}
_PRESET_FAMILIES = {
    "BertBackbone": "bert",
    "DistilBertBackbone": "distilbert",
    "XLMRobertaBackbone": "roberta",
}
# What sentence-transformers may apply to a head's one output. Its score stays the logit here.
_HEAD_ACTIVATIONS = ("Identity", "Sigmoid")
_POOLINGS = {
    "cls": "cls",
    "cls_token": "cls",
    "mean": "mean",
    "mean_tokens": "mean",
    "max": "max",
    "max_tokens": "max",
}


class _Unsupported(Exception):
    """Its argument completes the sentence "The backbone has ..."."""


@dataclasses.dataclass(frozen=True)
class Backbone:
    folder: Path
    family: str  # bert, distilbert, electra or roberta
    encoder: Json  # The arguments of `TransformerEncoder`.
    max_length: int
    pooling: str
    normalize: bool
    head_labels: tuple[str, ...]  # What its trained head predicts. Empty if it has none.
    preset_class: str | None  # For a keras-hub preset: its backbone's class.
    similarity: str  # How sentence-transformers compares its embeddings.
    truncate_dim: int | None  # How many of an embedding's numbers sentence-transformers keeps.

    @property
    def head_activation(self) -> str:
        return {"distilbert": "relu", "electra": "gelu"}.get(self.family, "tanh")

    @property
    def ranks_by_cosine(self) -> bool:
        """For unit vectors, the dot product and the Euclidean distance give the cosine's order."""
        alike = ("dot", "dot_product", "euclidean") if self.normalize else ()
        return self.similarity in ("cosine", *alike)


def read_backbone(name: str) -> Backbone:
    folder = hub.model_folder(name, "backbone")
    if not (folder / "config.json").is_file():
        raise UserError(f"`backbone={name}` has no config.json. Pass a saved model's own folder.")
    config = artifacts.read_json(folder / "config.json")
    sentence_config = artifacts.read_optional_json(folder / "config_sentence_transformers.json")
    try:
        _require_plain_outputs(config, sentence_config)
        is_preset = "class_name" in config
        family, encoder = _preset(config) if is_preset else _checkpoint(config)
        pooling, normalize = _preset_task(folder) if is_preset else _sentence_modules(folder)
    except _Unsupported as problem:
        raise UserError(
            f"`backbone={name}` has {problem}, which kmatch does not support. Choose a model of "
            "the BERT (MiniLM, E5), DistilBERT, ELECTRA, RoBERTa or XLM-R families."
        ) from None
    except KeyError as error:
        raise UserError(f"`backbone={name}` has no {error} in its settings.") from None
    max_length = (
        artifacts.read_optional_json(folder / "sentence_bert_config.json").get("max_seq_length")
        or artifacts.read_optional_json(folder / "tokenizer_config.json").get("model_max_length")
        or encoder["max_positions"]
    )
    max_length = int(min(max_length, encoder["max_positions"]))
    return Backbone(
        folder,
        family,
        encoder,
        max_length,
        pooling,
        normalize,
        head_labels=_head_labels(config),
        preset_class=config.get("class_name"),
        similarity=sentence_config.get("similarity_fn_name") or "cosine",
        truncate_dim=sentence_config.get("truncate_dim"),
    )


def _require_plain_outputs(config: Json, sentence_config: Json) -> None:
    """Refuses a prompt or a head's activation that sentence-transformers would apply."""
    if sentence_config.get("default_prompt_name"):
        raise _Unsupported("a default prompt")
    activation = (  # It has been stored in three places, of which the newest comes first.
        sentence_config.get("activation_fn")
        or config.get("sentence_transformers", {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
        or "Identity"
    ).rpartition(".")[2]
    if len(_head_labels(config)) == 1 and activation not in _HEAD_ACTIVATIONS:
        raise _Unsupported(f"the {activation} activation on its head's output")


def _checkpoint(config: Json) -> tuple[str, Json]:
    """Reads the `config.json` of transformers."""
    if config["model_type"] not in _FAMILIES:
        raise _Unsupported(f"the {config['model_type']} architecture")
    family = _FAMILIES[config["model_type"]]
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise _Unsupported(f"{config['position_embedding_type']} position embeddings")
    for key in ("auto_map", "is_decoder", "pruned_heads", "quantization_config"):
        if config.get(key):
            raise _Unsupported("code of its own" if key == "auto_map" else f"{key} set")
    if family == "electra" and config["embedding_size"] != config["hidden_size"]:
        raise _Unsupported("embeddings of another width than its layers")
    activation = config.get("hidden_act", config.get("activation", "gelu"))
    if activation not in _ACTIVATIONS:
        raise _Unsupported(f"the {activation} activation")

    def either(bert: str, distilbert: str) -> Any:
        return config[distilbert if family == "distilbert" else bert]

    # RoBERTa's positions start after its padding id, and it has no second segment.
    skipped = config.get("pad_token_id", 1) + 1 if family == "roberta" else 0
    segments = config.get("type_vocab_size", 2) if family in ("bert", "electra") else 0
    return family, {
        "vocabulary_size": config["vocab_size"],
        "max_positions": config["max_position_embeddings"] - skipped,
        "num_segments": segments if segments > 1 else 0,
        "num_layers": either("num_hidden_layers", "n_layers"),
        "num_heads": either("num_attention_heads", "n_heads"),
        "hidden_dim": either("hidden_size", "dim"),
        "intermediate_dim": either("intermediate_size", "hidden_dim"),
        "activation": _ACTIVATIONS[activation],
        "epsilon": config.get("layer_norm_eps", 1e-12),
        "dropout": either("hidden_dropout_prob", "dropout"),
        "attention_dropout": either("attention_probs_dropout_prob", "attention_dropout"),
    }


def _preset(description: Json) -> tuple[str, Json]:
    """Reads the `config.json` of keras-hub, whose classes fix the activation and the epsilon."""
    if description["class_name"] not in _PRESET_FAMILIES:
        raise _Unsupported(f"a {description['class_name']}")
    family, config = _PRESET_FAMILIES[description["class_name"]], description["config"]
    sizes = ("vocabulary_size", "num_layers", "num_heads", "hidden_dim", "intermediate_dim")
    return family, {
        **{name: int(config[name]) for name in sizes},
        "max_positions": int(config["max_sequence_length"]),
        "num_segments": int(config.get("num_segments", 0)),
        "activation": "gelu_tanh" if family == "bert" else "gelu",
        "epsilon": 1e-5 if family == "roberta" else 1e-12,
        "dropout": float(config["dropout"]),
        "attention_dropout": float(config["dropout"]),
    }


def _preset_task(folder: Path) -> tuple[str, bool]:
    """The pooling of a keras-hub text embedder, and whether it normalises."""
    config = artifacts.read_optional_json(folder / "task.json").get("config", {})
    return _pooling({"pooling_mode": "mean"} | config), config.get("normalize", False)


def _sentence_modules(folder: Path) -> tuple[str, bool]:
    """The pooling of a sentence-transformers model, and whether it normalises."""
    pooling, normalize = "mean", False
    modules: Any = artifacts.read_optional_json(folder / "modules.json")
    for module in modules:
        match module["type"].rpartition(".")[2]:
            case "Pooling":
                pooling = _pooling(artifacts.read_json(folder / module["path"] / "config.json"))
            case "Normalize":
                normalize = True
            case other if other != "Transformer":
                raise _Unsupported(f"a {other} module")
    return pooling, normalize


def _pooling(config: Json) -> str:
    switched_on = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    modes = config.get("pooling_mode", [key.removeprefix("pooling_mode_") for key in switched_on])
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in _POOLINGS:
        raise _Unsupported(f"{mode} pooling")
    return _POOLINGS[mode]


def _head_labels(config: Json) -> tuple[str, ...]:
    if not any(
        name.endswith("SequenceClassification") for name in config.get("architectures") or []
    ):
        return ()
    labels = config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
    return tuple(labels[index] for index in sorted(labels, key=int))
