"""This module writes a fine-tuned transformer as a folder that sentence-transformers loads.

Each function takes the `network`: the constructor arguments of a `BERT` or an `SBERT`. The config
and the tokenizer's files come from the backbone that it was trained from.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import safetensors.numpy

from kmatch.backbones import hub
from kmatch.backbones.backbone import Backbone
from kmatch.backbones.family import Json, Weights
from kmatch.backbones.narrowed import widened
from kmatch.backbones.sentence_config import DENSE_ACTIVATIONS, MODULES_FILE, SETTINGS_FILE, Module
from kmatch.backbones.transformers_family import TransformersFamily, layer_tensors, read_safetensors
from kmatch.storage import artifacts

_IDENTITY = "torch.nn.Identity"
# These keys of a `config.json` describe the checkpoint that the fine-tune replaces.
_OUTDATED = (
    "_name_or_path",
    "num_labels",
    "problem_type",
    "sbert_ce_default_activation_function",
    "sentence_transformers",
)


def write_cross_encoder(
    folder: Path, backbone: Backbone, network: Json, weights: Weights, labels: Sequence[str]
) -> None:
    """Writes a `CrossEncoder`, whose `predict` gives the logits that `labels` name."""
    own = {
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "sentence_transformers": {"activation_fn": _IDENTITY},
    }
    has_modules = backbone.sentence.scorer is not None
    _write_transformer(folder, backbone, network, weights, own, has_head=not has_modules)
    if has_modules:
        scorer = {"kind": "dense", "units": len(labels), "activation": "linear", "use_bias": True}
        _write_modules(folder, backbone, network, weights, scorer)
        settings = {"model_type": "CrossEncoder", "activation_fn": _IDENTITY}
        artifacts.write_json(folder / SETTINGS_FILE, settings)


def write_encoder(
    folder: Path, backbone: Backbone, network: Json, weights: Weights, prompts: tuple[str, str]
) -> None:
    """Writes a `SentenceTransformer`, with the `prompts` of its queries and its documents."""
    _write_transformer(folder, backbone, network, weights, {}, has_head=False)
    last = {"kind": "unit_length"} if network["normalize"] else None
    _write_modules(folder, backbone, network, weights, last)
    settings = {
        "model_type": "SentenceTransformer",
        "prompts": dict(zip(("query", "document"), prompts, strict=True)),
        "default_prompt_name": "query" if prompts[0] and len(set(prompts)) == 1 else None,
        "similarity_fn_name": "cosine" if network["head"] == "concat" else network["head"],
    }
    truncation = {"truncate_dim": network["truncate_dim"]} if network["truncate_dim"] else {}
    artifacts.write_json(folder / SETTINGS_FILE, settings | truncation)


def _write_transformer(
    folder: Path, backbone: Backbone, network: Json, weights: Weights, own: Json, has_head: bool
) -> None:
    family, encoder = cast(TransformersFamily, backbone.family), network["encoder"]
    original = hub.model_folder(backbone.name, backbone.setting)
    tensors = family.to_tensors(
        widened(weights, encoder), read_safetensors(original, family.prefix), encoder, has_head
    )
    _write_tensors(folder, tensors)

    config = family.to_config(artifacts.read_json(original / "config.json"), encoder)
    config = {key: value for key, value in config.items() if key not in _OUTDATED}
    kind = family.class_name + ("ForSequenceClassification" if has_head else "Model")
    config |= {"architectures": [kind], "dtype": "float32", "torch_dtype": "float32", **own}
    artifacts.write_json(folder / "config.json", config)

    for name in hub.TOKENIZER_FILES:
        if (original / name).exists():
            shutil.copyfile(original / name, folder / name)
    settings = artifacts.read_optional_json(original / "tokenizer_config.json")
    settings["model_max_length"] = network["max_length"]
    artifacts.write_json(folder / "tokenizer_config.json", settings)


def _write_modules(
    folder: Path, backbone: Backbone, network: Json, weights: Weights, last: Json | None
) -> None:
    """Writes the pooling, the network's modules, and `last`: the logits or a normalization."""
    original = artifacts.read_optional_json(backbone.folder / "sentence_bert_config.json")
    own = {
        "max_seq_length": network["max_length"],
        "do_lower_case": bool(original.get("do_lower_case")),
    }
    artifacts.write_json(folder / "sentence_bert_config.json", own)

    width, pooling = network["encoder"]["hidden_dim"], network["pooling"]
    modes = {"cls": "cls_token", "mean": "mean_tokens", "max": "max_tokens"}
    config = {f"pooling_mode_{mode}": name == pooling for name, mode in modes.items()}
    artifacts.write_json(
        folder / "1_Pooling/config.json", {"word_embedding_dimension": width, **config}
    )

    paths = {"": "Transformer", "1_Pooling": "Pooling"}
    chain = {f"modules/module_{n}": arguments for n, arguments in enumerate(network["modules"])}
    for name, arguments in (chain | ({"logits": last} if last else {})).items():
        kind, settings = _module_settings(arguments, width)
        module = Module(arguments, f"{len(paths)}_{kind}")
        paths[module.path], width = kind, arguments.get("units", width)
        if module.layer:
            settings |= {"module_output_name": "scores"} if name == "logits" else {}
            artifacts.write_json(folder / module.path / "config.json", settings)
            _write_tensors(folder / module.path, layer_tensors(weights, {name: module.layer}))
    listed: Any = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (path, kind) in enumerate(paths.items())
    ]
    artifacts.write_json(folder / MODULES_FILE, listed)


def _module_settings(arguments: Json, width: int) -> tuple[str, Json]:
    """Returns the class of a module whose inputs are `width` wide, and its config."""
    if arguments["kind"] == "norm":
        return "LayerNorm", {"dimension": width}
    if arguments["kind"] == "unit_length":
        return "Normalize", {}
    [name] = [name for name, ours in DENSE_ACTIVATIONS.items() if ours == arguments["activation"]]
    return "Dense", {
        "in_features": width,
        "out_features": arguments["units"],
        "bias": arguments["use_bias"],
        "activation_function": f"torch.nn.{name}",
    }


def _write_tensors(folder: Path, tensors: Weights) -> None:
    in_row_order = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    # Going through bytes gives the file the usual permissions, and a full disk the usual error.
    (folder / "model.safetensors").write_bytes(
        safetensors.numpy.save(in_row_order, {"format": "pt"})
    )
