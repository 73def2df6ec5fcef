"""This module describes BERT's checkpoints, which include those of MiniLM and E5."""

from typing import ClassVar

import numpy as np

from kmatch.backbones.family import Json, Unsupported, Weights
from kmatch.backbones.transformers_family import Layers, TransformersFamily, activation_named

_POSITIONS, _SEGMENTS = "encoder/positions/embeddings", "encoder/segments/embeddings"
_STORED_POSITIONS = "embeddings.position_embeddings.weight"
_STORED_SEGMENTS = "embeddings.token_type_embeddings.weight"


class Bert(TransformersFamily):
    """Describes BERT. Its close relatives subclass it and override what differs."""

    class_name = "Bert"
    prefix = "bert."
    config_keys: ClassVar = {
        "num_heads": "num_attention_heads",
        "hidden_dim": "hidden_size",
        "intermediate_dim": "intermediate_size",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
    }
    blocks = "encoder.layer"
    block_layers: ClassVar[Layers] = {
        "query_key_value": ("attention.self.query", "attention.self.key", "attention.self.value"),
        "attention_output": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "expansion": "intermediate.dense",
        "contraction": "output.dense",
        "output_norm": "output.LayerNorm",
    }
    outer_layers: ClassVar[Layers] = {"norm": "embeddings.LayerNorm"}
    tables: ClassVar = {"tokens/embeddings": "embeddings.word_embeddings.weight"}
    head_layers: ClassVar = {"pooler": "bert.pooler.dense", "logits": "classifier"}
    has_positions = True  # Whether each position has an embedding.
    has_segments = True  # Whether the second text of a pair gets a segment embedding of its own.

    def encoder_arguments(self, config: Json) -> Json:
        if config.get("position_embedding_type", "absolute") != "absolute":
            raise Unsupported(f"{config['position_embedding_type']} position embeddings")
        segments = config.get("type_vocab_size", 2)
        return {
            "vocabulary_size": config["vocab_size"],
            "max_positions": config["max_position_embeddings"],
            "num_segments": segments if self.has_segments and segments > 1 else 0,
            "num_layers": config[self.depth_key],
            "activation": activation_named(
                config.get("hidden_act") or config.get("activation", "gelu")
            ),
            "epsilon": config.get("layer_norm_eps", 1e-12),
            **{ours: config[theirs] for ours, theirs in self.config_keys.items()},
        }

    def read_tables(self, stored: Weights, encoder: Json) -> Weights:
        tables = super().read_tables(stored, encoder)
        if self.has_positions:  # RoBERTa never uses the first rows of this table.
            tables[_POSITIONS] = stored[_STORED_POSITIONS][-encoder["max_positions"] :]
        if encoder["num_segments"]:
            tables[_SEGMENTS] = stored[_STORED_SEGMENTS]
        elif _STORED_SEGMENTS in stored:  # Every token is in the first segment.
            tables[_POSITIONS] = tables[_POSITIONS] + stored[_STORED_SEGMENTS][0]
        return tables

    def table_tensors(self, weights: Weights, original: Weights) -> Weights:
        tensors = super().table_tensors(weights, original)
        if self.has_positions:
            unused = original[_STORED_POSITIONS][: -len(weights[_POSITIONS])]
            tensors[_STORED_POSITIONS] = np.concatenate([unused, weights[_POSITIONS]])
        if _STORED_SEGMENTS in original:  # A lone segment's embedding is in those of the positions.
            nothing = np.zeros_like(original[_STORED_SEGMENTS])
            tensors[_STORED_SEGMENTS] = weights.get(_SEGMENTS, nothing)
        return tensors
