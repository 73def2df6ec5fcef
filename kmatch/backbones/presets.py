"""This module reads keras-hub presets, whose files differ from those of transformers."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.backbones.family import Family, Json, Weights

_SIZES = ("vocabulary_size", "num_layers", "num_heads", "hidden_dim", "intermediate_dim")
# This maps kmatch's name for each layer of a block to keras-hub's.
_BLOCK_LAYERS = {
    "query": "query",
    "key": "key",
    "value": "value",
    "attention_output": "attention_output",
    "attention_norm": "self_attention_layer_norm",
    "expansion": "feedforward_intermediate_dense",
    "contraction": "feedforward_output_dense",
    "output_norm": "feedforward_layer_norm",
}


@dataclasses.dataclass(frozen=True)
class Preset(Family):
    """Reads the presets of one keras-hub backbone class.

    The class fixes the activation and the normalization's epsilon, so no config holds them.
    """

    class_name: str
    activation: str = "gelu"
    epsilon: float = 1e-12
    head_activation: str = "tanh"

    def encoder_arguments(self, config: Json) -> Json:
        config = config["config"]
        return {
            **{name: int(config[name]) for name in _SIZES},
            "max_positions": int(config["max_sequence_length"]),
            "num_segments": int(config.get("num_segments", 0)),
            "activation": self.activation,
            "epsilon": self.epsilon,
            "dropout": float(config["dropout"]),
            "attention_dropout": float(config["dropout"]),
        }

    def read_weights(self, folder: Path, encoder: Json, has_head: bool) -> Weights:
        import keras_hub  # It is slow to import, and only presets need it.

        # The model is built from plain sizes: `from_preset` would import whatever a config names.
        model = getattr(keras_hub.models, self.class_name)(
            **{name: encoder[name] for name in _SIZES},
            **({"num_segments": encoder["num_segments"]} if encoder["num_segments"] else {}),
            max_sequence_length=encoder["max_positions"],
            dtype="float32",
        )
        shards = folder / "model.weights.json"
        model.load_weights(shards if shards.exists() else folder / "model.weights.h5")

        weights = _layer_weights("encoder/norm", *_arrays_of(model, "embeddings_layer_norm"))
        for kind in ("token", "position", "segment"):
            if tables := _arrays_of(model, f"{kind}_embedding"):
                weights[f"encoder/{kind}s/embeddings"] = tables[0]
        for index, block in enumerate(model.transformer_layers):
            for ours, theirs in _BLOCK_LAYERS.items():
                arrays = _arrays_of(block, theirs)
                weights |= _layer_weights(f"encoder/block_{index}/{ours}", *arrays)
        if pooler := _arrays_of(model, "pooled_dense"):
            weights |= _layer_weights("pooler", *pooler)
        return _fuse_attention(weights, encoder["num_layers"])


PRESETS = {
    preset.class_name: preset
    for preset in (
        Preset("BertBackbone", activation="gelu_tanh"),
        Preset("DistilBertBackbone", head_activation="relu"),
        Preset("XLMRobertaBackbone", epsilon=1e-5),
    )
}


def _arrays_of(layer: Any, name: str) -> list[np.ndarray]:
    """Returns the weights of the sublayer called `name`, at any depth inside `layer`."""
    return [weight.numpy() for weight in layer.weights if weight.path.split("/")[-2] == name]


def _layer_weights(name: str, weight: np.ndarray, bias: np.ndarray) -> Weights:
    """Returns the two arrays of a dense or a normalization layer, under Keras' names for them."""
    if name.endswith("norm"):
        return {f"{name}/gamma": weight, f"{name}/beta": bias}
    # keras-hub's attention kernels have an extra axis for the heads, which this flattens.
    return {f"{name}/kernel": weight.reshape(-1, bias.size), f"{name}/bias": bias.ravel()}


def _fuse_attention(weights: Weights, num_layers: int) -> Weights:
    """Returns `weights` with each block's query, key and value joined into one projection."""
    weights = dict(weights)
    for index in range(num_layers):
        block = f"encoder/block_{index}"
        for kind in ("kernel", "bias"):
            parts = [weights.pop(f"{block}/{name}/{kind}") for name in ("query", "key", "value")]
            weights[f"{block}/query_key_value/{kind}"] = np.concatenate(parts, axis=-1)
    return weights
