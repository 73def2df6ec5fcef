"""This module reads BERT checkpoints in the format of Hugging Face transformers."""

from pathlib import Path
from typing import ClassVar

import safetensors

from kmatch.backbones.family import (
    Family,
    Json,
    Unsupported,
    Weights,
    fuse_attention,
    layer_weights,
)

_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}


class Bert(Family):
    """Reads BERT, MiniLM and E5. BERT's close relatives subclass it and override what differs.

    Each table below maps kmatch's name to the checkpoint's. The tensors are read directly, because
    keras-hub's converters drop trained heads and fail on what sentence-transformers saves.
    """

    config_keys: ClassVar = {
        "num_layers": "num_hidden_layers",
        "num_heads": "num_attention_heads",
        "hidden_dim": "hidden_size",
        "intermediate_dim": "intermediate_size",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
    }
    prefix = "bert."  # A checkpoint with a head puts this before the names of its encoder.
    blocks = "encoder.layer"
    block_layers: ClassVar = {
        "query": "attention.self.query",
        "key": "attention.self.key",
        "value": "attention.self.value",
        "attention_output": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "expansion": "intermediate.dense",
        "contraction": "output.dense",
        "output_norm": "output.LayerNorm",
    }
    head_layers: ClassVar = {"pooler": "pooler.dense", "logits": "classifier"}
    has_segments = True  # Whether the second text of a pair gets a segment embedding of its own.

    def encoder_arguments(self, config: Json) -> Json:
        if config.get("position_embedding_type", "absolute") != "absolute":
            raise Unsupported(f"{config['position_embedding_type']} position embeddings")
        activation = config.get("hidden_act", config.get("activation", "gelu"))
        if activation not in _ACTIVATIONS:
            raise Unsupported(f"the {activation} activation")
        segments = config.get("type_vocab_size", 2)
        return {
            "vocabulary_size": config["vocab_size"],
            "max_positions": config["max_position_embeddings"],
            "num_segments": segments if self.has_segments and segments > 1 else 0,
            "activation": _ACTIVATIONS[activation],
            "epsilon": config.get("layer_norm_eps", 1e-12),
            **{ours: config[theirs] for ours, theirs in self.config_keys.items()},
        }

    def read_weights(self, folder: Path, encoder: Json, has_head: bool) -> Weights:
        stored = read_safetensors(folder, self.prefix)
        weights = _embedding_tables(stored, encoder)
        layers = {"encoder/norm": "embeddings.LayerNorm"}
        for index in range(encoder["num_layers"]):
            for ours, theirs in self.block_layers.items():
                layers[f"encoder/block_{index}/{ours}"] = f"{self.blocks}.{index}.{theirs}"
        for ours, theirs in self.head_layers.items():
            if has_head or (ours == "pooler" and f"{theirs}.weight" in stored):
                layers[ours] = theirs
        for ours, theirs in layers.items():
            weights |= layer_weights(ours, stored[f"{theirs}.weight"].T, stored[f"{theirs}.bias"])
        return fuse_attention(weights, encoder["num_layers"])


def _embedding_tables(stored: Weights, encoder: Json) -> Weights:
    # RoBERTa never uses the first rows of its position table.
    positions = stored["embeddings.position_embeddings.weight"][-encoder["max_positions"] :]
    tables = {"encoder/tokens/embeddings": stored["embeddings.word_embeddings.weight"]}
    segments = "embeddings.token_type_embeddings.weight"
    if encoder["num_segments"]:
        tables["encoder/segments/embeddings"] = stored[segments]
    elif segments in stored:
        positions = positions + stored[segments][0]  # Every token is in the first segment.
    return tables | {"encoder/positions/embeddings": positions}


def read_safetensors(folder: Path, prefix: str) -> Weights:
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
