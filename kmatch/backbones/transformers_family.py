"""This module reads and writes checkpoints in the format of Hugging Face transformers.

A family only lists what transformers calls each of kmatch's layers, and that serves both ways. The
tensors are read directly, because keras-hub's converters drop trained heads and fail on what
sentence-transformers saves.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
import safetensors

from kmatch.backbones.family import Family, Json, Unsupported, Weights

# This maps a layer of kmatch's to the checkpoint's, or to several whose outputs it joins.
Layers = Mapping[str, str | tuple[str, ...]]

_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}
_SUFFIXES = {"kernel": "weight", "gamma": "weight", "bias": "bias", "beta": "bias"}


class TransformersFamily(Family):
    """Maps a checkpoint's tensors to a matcher's weights, and back."""

    class_name: str  # What the names of the family's classes in transformers start with.
    prefix: str  # A checkpoint with a head puts this before the names of its encoder.
    depth_key = "num_hidden_layers"
    blocks: str  # The names of a block's layers start with this and the block's number.
    block_layers: ClassVar[Layers]
    outer_layers: ClassVar[Layers]  # These are in the encoder, and outside its blocks.
    tables: ClassVar[Mapping[str, str]]  # These single arrays are stored as they are used.
    head_layers: ClassVar[Mapping[str, str]]  # These are named in full, with any prefix.

    def read_weights(self, folder: Path, encoder: Json, has_head: bool) -> Weights:
        stored = read_safetensors(folder, self.prefix)
        weights = self.read_tables(stored, encoder)
        head = {ours: name.removeprefix(self.prefix) for ours, name in self.head_layers.items()}
        if not has_head:  # Such an encoder may still have the head's hidden layer.
            pooler = head.get("pooler")
            head = {"pooler": pooler} if pooler and f"{pooler}.weight" in stored else {}
        return weights | read_layers(stored, self._encoder_layers(encoder) | head)

    def read_tables(self, stored: Weights, encoder: Json) -> Weights:
        return {f"encoder/{ours}": stored[theirs] for ours, theirs in self.tables.items()}

    def to_tensors(
        self, weights: Weights, original: Weights, encoder: Json, has_head: bool
    ) -> Weights:
        """Returns the tensors of a checkpoint that holds `weights`. This undoes `read_weights`.

        `original` has the tensors of the checkpoint that the weights were trained from.
        """
        # transformers warns of an encoder with no pooler, though embeddings never pass through it.
        tensors = {} if has_head else {n: v for n, v in original.items() if n.startswith("pooler.")}
        tensors |= self.table_tensors(weights, original)
        tensors |= layer_tensors(weights, self._encoder_layers(encoder))
        if not has_head:
            return tensors
        prefixed = {self.prefix + name: tensor for name, tensor in tensors.items()}
        return prefixed | layer_tensors(weights, self.head_layers)

    def table_tensors(self, weights: Weights, original: Weights) -> Weights:
        return {theirs: weights[f"encoder/{ours}"] for ours, theirs in self.tables.items()}

    def to_config(self, original: Json, encoder: Json) -> Json:
        """Returns the `config.json` of a fine-tune, which may have kept fewer blocks."""
        return original | {self.depth_key: encoder["num_layers"]}

    def layers_of_block(self, index: int) -> Layers:
        return self.block_layers

    def _encoder_layers(self, encoder: Json) -> dict[str, str | tuple[str, ...]]:
        layers = {f"encoder/{ours}": theirs for ours, theirs in self.outer_layers.items()}
        for index in range(encoder["num_layers"]):
            for ours, theirs in self.layers_of_block(index).items():
                names = tuple(f"{self.blocks}.{index}.{name}" for name in _as_tuple(theirs))
                layers[f"encoder/block_{index}/{ours}"] = names
        return layers


def activation_named(name: str) -> str:
    """Returns kmatch's name for an activation of transformers."""
    if name not in _ACTIVATIONS:
        raise Unsupported(f"the {name} activation")
    return _ACTIVATIONS[name]


def read_layers(stored: Weights, layers: Layers) -> Weights:
    """Returns the weights of dense layers and normalizations, under Keras' names for them."""
    weights = {}
    for ours, theirs in layers.items():
        names = _as_tuple(theirs)
        weight = np.concatenate([stored[f"{name}.weight"].T for name in names], axis=-1)
        first, second = ("gamma", "beta") if weight.ndim == 1 else ("kernel", "bias")
        weights[f"{ours}/{first}"] = weight
        if f"{names[0]}.bias" in stored:
            weights[f"{ours}/{second}"] = np.concatenate([stored[f"{name}.bias"] for name in names])
    return weights


def layer_tensors(weights: Weights, layers: Layers) -> Weights:
    """Undoes `read_layers`."""
    tensors = {}
    for path, weight in weights.items():
        layer, _, kind = path.rpartition("/")
        if names := _as_tuple(layers.get(layer, ())):
            for name, part in zip(names, np.split(weight.T, len(names)), strict=True):
                tensors[f"{name}.{_SUFFIXES[kind]}"] = part
    return tensors


def _as_tuple(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


def read_safetensors(folder: Path, prefix: str = "") -> Weights:
    """Returns a checkpoint's tensors as float32, from one file or from its shards.

    Names lose `prefix`, and the old `gamma` and `beta` become `weight` and `bias`.
    """
    stored = {}
    whole = folder / "model.safetensors"
    for path in [whole] if whole.exists() else folder.glob("model-*.safetensors"):
        with safetensors.safe_open(path, "numpy") as file:
            for key in file.keys():  # noqa: SIM118, it is not iterable
                name = key.replace(".gamma", ".weight").replace(".beta", ".bias")
                tensor = file.get_tensor(key).astype("float32", copy=False)
                stored[name.removeprefix(prefix)] = tensor
    return stored
