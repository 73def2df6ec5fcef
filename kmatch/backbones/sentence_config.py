"""This module reads how a checkpoint turns token states into embeddings and scores."""

import dataclasses
from pathlib import Path
from typing import Any

from kmatch.backbones.family import Json, Unsupported
from kmatch.storage import artifacts

# These activations keep the order of a head's scores, so kmatch can score with the logit.
_MONOTONIC_ACTIVATIONS = ("Identity", "Sigmoid")
_POOLINGS = {
    "cls": "cls",
    "cls_token": "cls",
    "mean": "mean",
    "mean_tokens": "mean",
    "max": "max",
    "max_tokens": "max",
}


@dataclasses.dataclass(frozen=True)
class SentenceConfig:
    """Describes how sentence-transformers, or keras-hub, embeds and compares texts."""

    pooling: str  # This is mean, max or cls.
    normalize: bool  # Whether embeddings are scaled to length 1.
    similarity: str  # The name of the function that compares two embeddings.
    truncate_dim: int | None  # How many of an embedding's values are kept. None keeps them all.

    @property
    def ranks_by_cosine(self) -> bool:
        """Whether the similarity function orders pairs as the cosine does.

        The dot product and the Euclidean distance do so for vectors of length 1.
        """
        alike = ("dot", "dot_product", "euclidean") if self.normalize else ()
        return self.similarity in ("cosine", *alike)


def read_sentence_config(folder: Path, config: Json, has_one_output: bool) -> SentenceConfig:
    """Reads the model in `folder`, whose `config.json` is `config`.

    Raises `Unsupported` for a prompt, a module or a pooling that kmatch cannot reproduce, and, if
    the model has a head with one output, for an activation that would reorder its scores.
    """
    settings = artifacts.read_optional_json(folder / "config_sentence_transformers.json")
    if settings.get("default_prompt_name"):
        raise Unsupported("a default prompt")
    activation = (  # Releases have stored it in three places. The newest comes first.
        settings.get("activation_fn")
        or config.get("sentence_transformers", {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
        or "Identity"
    ).rpartition(".")[2]
    if has_one_output and activation not in _MONOTONIC_ACTIVATIONS:
        raise Unsupported(f"the {activation} activation on its head's output")
    pooling, normalize = _preset_task(folder) if "class_name" in config else _modules(folder)
    similarity = settings.get("similarity_fn_name") or "cosine"
    return SentenceConfig(pooling, normalize, similarity, settings.get("truncate_dim"))


def _preset_task(folder: Path) -> tuple[str, bool]:
    """Returns the pooling of a keras-hub text embedder, and whether it normalizes."""
    config = artifacts.read_optional_json(folder / "task.json").get("config", {})
    return _pooling({"pooling_mode": "mean"} | config), config.get("normalize", False)


def _modules(folder: Path) -> tuple[str, bool]:
    """Returns the pooling of a sentence-transformers model, and whether it normalizes."""
    pooling, normalize = "mean", False
    modules: Any = artifacts.read_optional_json(folder / "modules.json")
    for module in modules:
        match module["type"].rpartition(".")[2]:
            case "Pooling":
                pooling = _pooling(artifacts.read_json(folder / module["path"] / "config.json"))
            case "Normalize":
                normalize = True
            case other if other != "Transformer":
                raise Unsupported(f"a {other} module")
    return pooling, normalize


def _pooling(config: Json) -> str:
    switched_on = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    modes = config.get("pooling_mode", [key.removeprefix("pooling_mode_") for key in switched_on])
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in _POOLINGS:
        raise Unsupported(f"{mode} pooling")
    return _POOLINGS[mode]
