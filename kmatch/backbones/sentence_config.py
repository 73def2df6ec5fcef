"""This module reads what sentence-transformers does around a transformer: prompts and modules."""

import dataclasses
import re
from pathlib import Path
from typing import Any, NamedTuple

from kmatch.backbones.family import Json, Unsupported
from kmatch.storage import artifacts

SETTINGS_FILE, MODULES_FILE = "config_sentence_transformers.json", "modules.json"

# These activations keep the order of a head's scores, so kmatch can score with the logit.
_MONOTONIC_ACTIVATIONS = ("Identity", "Sigmoid")
DENSE_ACTIVATIONS = {
    "GELU": "gelu",
    "Identity": "linear",
    "ReLU": "relu",
    "SiLU": "silu",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
}
_POOLINGS = {
    "cls": "cls",
    "cls_token": "cls",
    "mean": "mean",
    "mean_tokens": "mean",
    "max": "max",
    "max_tokens": "max",
}
_SIMILARITIES = ("cosine", "dot", "euclidean", "manhattan")
_EMBEDDING = "sentence_embedding"
# E5 was trained with prompts, but only its model card says so.
_E5_NAME = re.compile(r"(.*/)?(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?/?(@.*)?")


class Prompts(NamedTuple):
    """The words that an encoder expects before a text."""

    query: str = ""
    document: str = ""
    shared: str = ""  # It goes before both texts when neither is a query, as with duplicates.


class Module(NamedTuple):
    """A step after pooling."""

    arguments: Json  # It is one of the `modules` of a `ModuleChain`.
    path: str  # The folder, within the model's, that has its config and weights.

    @property
    def layer(self) -> str:
        """The name of its weights, which is empty if it has none."""
        return {"dense": "linear", "norm": "norm"}.get(self.arguments["kind"], "")


@dataclasses.dataclass(frozen=True)
class SentenceConfig:
    """Describes how sentence-transformers, or keras-hub, embeds and compares texts."""

    pooling: str = "mean"  # This is mean, max or cls.
    modules: tuple[Module, ...] = ()
    normalize: bool = False  # Whether embeddings are scaled to length 1 after the modules.
    scorer: Module | None = None  # If the modules are a cross-encoder's, this gives its logits.
    truncate_dim: int | None = None  # How many of an embedding's values are kept, if not all.
    similarity: str = "cosine"  # The name of the function that compares two embeddings.
    prompts: Prompts = dataclasses.field(default_factory=Prompts)

    def dim(self, hidden_dim: int) -> int:
        """Returns the width of an embedding before any truncation."""
        widths = [m.arguments["units"] for m in self.modules if m.arguments["kind"] == "dense"]
        return [hidden_dim, *widths][-1]

    def comparison(self, hidden_dim: int) -> str:
        """Returns the similarity function, or the cosine if that puts all pairs in the same order.

        It does so for the dot product and the Euclidean distance of vectors of length 1.
        """
        is_truncated = self.truncate_dim and self.truncate_dim < self.dim(hidden_dim)
        is_unit = self.normalize and not is_truncated
        return "cosine" if is_unit and self.similarity in ("dot", "euclidean") else self.similarity


def read_sentence_config(folder: Path, name: str, config: Json, outputs: int) -> SentenceConfig:
    """Reads the model called `name` in `folder`, whose `config.json` is `config`.

    `outputs` is the number of its transformer's own logits, if it has a head. Raises `Unsupported`
    for whatever kmatch cannot reproduce.
    """
    settings = artifacts.read_optional_json(folder / SETTINGS_FILE)
    prompts = _prompts(settings, name)
    sentence = _preset_task(folder) if "class_name" in config else _modules(folder, any(prompts))
    if sentence.scorer:
        outputs = sentence.scorer.arguments["units"]
    if outputs:
        _require_plain_scoring(settings, config, outputs)
        return sentence
    similarity = (settings.get("similarity_fn_name") or "cosine").removesuffix("_product")
    if similarity not in _SIMILARITIES:
        raise Unsupported(f"similarity_fn_name={similarity}")
    own: Json = {"similarity": similarity, "truncate_dim": settings.get("truncate_dim")}
    return dataclasses.replace(sentence, prompts=prompts, **own)


def _prompts(settings: Json, name: str) -> Prompts:
    named = {key: prompt for key, prompt in (settings.get("prompts") or {}).items() if prompt}
    if not named and _E5_NAME.fullmatch(name):
        named = {"query": "query: ", "document": "passage: "}
    default = named.get(settings.get("default_prompt_name"), "")
    query = named.get("query", default)
    document = next((named[k] for k in ("document", "passage", "corpus") if k in named), default)
    # A model whose documents have no prompt compares two like texts with none.
    return Prompts(query, document, default or (query if document else ""))


def _require_plain_scoring(settings: Json, config: Json, outputs: int) -> None:
    """Refuses a cross-encoder with a prompt, or whose activation would reorder its scores."""
    if (settings.get("prompts") or {}).get(settings.get("default_prompt_name")):
        raise Unsupported("a default prompt before its pairs")
    activation = (  # Releases have stored it in three places. The newest comes first.
        settings.get("activation_fn")
        or config.get("sentence_transformers", {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
        or "Identity"
    ).rpartition(".")[2]
    if outputs == 1 and activation not in _MONOTONIC_ACTIVATIONS:
        raise Unsupported(f"the {activation} activation on its head's output")


def _preset_task(folder: Path) -> SentenceConfig:
    """Reads the pooling of a keras-hub text embedder, and whether it normalizes."""
    config = artifacts.read_optional_json(folder / "task.json").get("config", {})
    pooling = _pooling({"pooling_mode": "mean"} | config)
    return SentenceConfig(pooling, normalize=config.get("normalize", False))


def _modules(folder: Path, has_prompts: bool) -> SentenceConfig:
    pooling, modules, scorer = "mean", [], None
    listed: Any = artifacts.read_optional_json(folder / MODULES_FILE)
    for entry in listed:
        kind, path = entry["type"].rpartition(".")[2], entry["path"]
        if not entry["type"].startswith("sentence_transformers.") or scorer:
            raise Unsupported(f"a {kind} module")
        if not re.fullmatch(r"\w*", path) or (kind == "Transformer" and path):
            raise Unsupported(f"its {kind} module in the folder {path!r}")
        if kind in ("Transformer", "Dropout"):
            continue
        config = artifacts.read_optional_json(folder / path / "config.json")
        if config.get("module_input_name", _EMBEDDING) != _EMBEDDING:
            raise Unsupported(f"a {kind} module that reads {config['module_input_name']}")
        if kind == "Pooling":
            pooling = _pooling(config)
            if has_prompts and not config.get("include_prompt", True):
                raise Unsupported("pooling that leaves out its prompt")
            continue
        module = Module(_module_arguments(kind, config), path)
        if (output := config.get("module_output_name") or _EMBEDDING) == _EMBEDDING:
            modules.append(module)
        elif output == "scores" and module.arguments.get("activation") == "linear":
            scorer = module
        else:
            raise Unsupported(f"a {kind} module that writes {output}")
    normalize = bool(modules) and not scorer and modules[-1].arguments["kind"] == "unit_length"
    return SentenceConfig(pooling, tuple(modules[: len(modules) - normalize]), normalize, scorer)


def _module_arguments(kind: str, config: Json) -> Json:
    if kind == "Normalize":
        return {"kind": "unit_length"}
    if kind == "LayerNorm":
        return {"kind": "norm", "epsilon": 1e-5, "use_bias": True}
    if kind != "Dense":
        raise Unsupported(f"a {kind} module")
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if config.get("use_residual") or activation not in DENSE_ACTIVATIONS:
        feature = "a residual" if config.get("use_residual") else f"the {activation} activation"
        raise Unsupported(f"a Dense module with {feature}")
    return {
        "kind": "dense",
        "units": config["out_features"],
        "activation": DENSE_ACTIVATIONS[activation],
        "use_bias": config.get("bias", True),
    }


def _pooling(config: Json) -> str:
    switched_on = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    modes = config.get("pooling_mode", [key.removeprefix("pooling_mode_") for key in switched_on])
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in _POOLINGS:
        raise Unsupported(f"{mode or 'unknown'} pooling")
    return _POOLINGS[mode]
