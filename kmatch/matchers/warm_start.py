"""A matcher that starts from the weights of an earlier run."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.numpy

from kmatch import matchers
from kmatch.data.pairs import LabelSchema
from kmatch.matchers.matcher import Matcher
from kmatch.matchers.sbert import SBERT, default_head
from kmatch.settings.matchers import SBERTSettings
from kmatch.storage import artifacts

log = logging.getLogger(__name__)


def continued_matcher(
    checkpoint: Path,
    settings: Any,
    schema: LabelSchema,
    same_labels: bool,
    layers: Sequence[int] | None = None,
    **kwargs: Any,
) -> Matcher:
    """Keeps the output layer only for the `same_labels`, and of a transformer only `layers`."""
    config = artifacts.read_notes(checkpoint)["config"]
    config |= {"max_length": settings.max_length, "symmetric": settings.symmetric, **kwargs}
    network = config.get("encoder", config)
    for name in network.keys() & {"dropout", "attention_dropout", "train_embeddings"}:
        if (value := getattr(settings, name.removeprefix("attention_"))) is not None:
            network[name] = value
    if isinstance(settings, SBERTSettings):
        head = settings.head or (config["head"] if same_labels else default_head(schema))
        same_labels, config["head"] = same_labels and head == config["head"], head

    weights = safetensors.numpy.load_file(checkpoint)
    if layers:
        weights = _with_layers(weights, layers, network["num_layers"])
        network["num_layers"] = len(layers)
    matcher = matchers.BY_NAME[settings.name](**config)
    matcher.build(None)
    new = set() if same_labels else set(map(id, matcher.logits.weights))
    for name, variable in matcher.named_weights().items():
        if id(variable) not in new:
            variable.assign(weights[name])
    if new:
        log.info("The earlier run's head does not suit these labels, so it gets a new one.")
        if isinstance(matcher, SBERT):
            matcher.start_head(schema)
    return matcher


def _with_layers(weights: dict[str, Any], layers: Sequence[int], depth: int) -> dict[str, Any]:
    kept = {name: v for name, v in weights.items() if not re.match(r"encoder/block_\d", name)}
    for place, layer in enumerate(layers):
        old, new = f"encoder/block_{layer % depth}/", f"encoder/block_{place}/"
        kept |= {name.replace(old, new): v for name, v in weights.items() if name.startswith(old)}
    return kept
