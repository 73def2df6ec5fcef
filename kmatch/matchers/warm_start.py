"""This module builds a matcher that starts from the weights of an earlier run."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.numpy

from kmatch import matchers
from kmatch.data.pairs import LabelSchema
from kmatch.matchers.matcher import Matcher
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
    """Returns a matcher with the weights in `checkpoint`, ready for more training.

    Args:
        checkpoint: The earlier run's best checkpoint, or a narrowed copy of it.
        settings: The new run's matcher settings. Only those that no weight depends on apply.
        schema: The new run's labels.
        same_labels: Whether the two runs' logits mean the same. If not, the output layer is new.
        layers: The transformer blocks to keep, in order. By default all of them are kept.
        **kwargs: Constructor arguments that replace the stored ones.
    """
    kind = matchers.BY_NAME[settings.name]
    config = artifacts.read_notes(checkpoint)["config"]
    config |= {"max_length": settings.max_length, "symmetric": settings.symmetric, **kwargs}
    network = config.get("encoder", config)
    for name in network.keys() & {"dropout", "attention_dropout", "train_embeddings"}:
        if (value := getattr(settings, name.removeprefix("attention_"))) is not None:
            network[name] = value
    head = kind.head_arguments(settings, config, schema, same_labels)
    keeps_head = same_labels and head.items() <= config.items()

    weights = safetensors.numpy.load_file(checkpoint)
    if layers:
        weights = _with_layers(weights, layers, network["num_layers"])
        network["num_layers"] = len(layers)
        for name in network.keys() & {"kept_heads", "kept_units"}:
            network[name] = [network[name][layer] for layer in layers]
        if blocks := (network.get("positions") or {}).get("blocks"):
            network["positions"]["blocks"] = [blocks[layer] for layer in layers]
    matcher = kind(**config | head)
    matcher.build(None)
    new = set() if keeps_head else set(map(id, matcher.logits.weights))
    for name, variable in matcher.named_weights().items():
        # ModernBERT's first block has no input norm, so anywhere else it gets a neutral one.
        if id(variable) not in new and (name in weights or "attention_norm" not in name):
            variable.assign(weights[name])
    if new:
        log.info("The earlier run's head does not suit these labels, so it gets a new one.")
        matcher.start_head(schema)
    return matcher


def _with_layers(weights: dict[str, Any], layers: Sequence[int], depth: int) -> dict[str, Any]:
    """Returns the weights with only the blocks in `layers`, which are renumbered from 0."""
    kept = {name: v for name, v in weights.items() if not re.match(r"encoder/block_\d", name)}
    for place, layer in enumerate(layers):
        old, new = f"encoder/block_{layer % depth}/", f"encoder/block_{place}/"
        kept |= {name.replace(old, new): v for name, v in weights.items() if name.startswith(old)}
    return kept
