"""This module describes ModernBERT's checkpoints, which include those of Ettin, granite and gte."""

from typing import Any, ClassVar

from kmatch.backbones.family import Json, Unsupported
from kmatch.backbones.transformers_family import Layers, TransformersFamily, activation_named

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
_BIAS_KEYS = {"attention": "attention_bias", "feed_forward": "mlp_bias", "norm": "norm_bias"}


class ModernBert(TransformersFamily):
    """Describes ModernBERT: rotary positions, local attention in most blocks, and gates."""

    class_name = "ModernBert"
    prefix = "model."
    blocks = "layers"
    block_layers: ClassVar[Layers] = {
        "attention_norm": "attn_norm",
        "query_key_value": "attn.Wqkv",
        "attention_output": "attn.Wo",
        "output_norm": "mlp_norm",
        "expansion": "mlp.Wi",
        "contraction": "mlp.Wo",
    }
    outer_layers: ClassVar[Layers] = {"norm": "embeddings.norm", "final_norm": "final_norm"}
    tables: ClassVar = {"tokens/embeddings": "embeddings.tok_embeddings.weight"}
    head_layers: ClassVar = {
        "modules/module_0": "head.dense",
        "modules/module_1": "head.norm",
        "logits": "classifier",
    }

    def encoder_arguments(self, config: Json) -> Json:
        every = config.get("global_attn_every_n_layers", 3)
        kinds = config.get("layer_types") or [
            _LOCAL if index % every else _GLOBAL for index in range(config["num_hidden_layers"])
        ]
        reaches = {_GLOBAL: 0, _LOCAL: config.get("local_attention", 128) // 2}
        blocks = [{"base": _base(config, kind), "reach": reaches[kind]} for kind in kinds]
        return {
            "vocabulary_size": config["vocab_size"],
            "max_positions": config["max_position_embeddings"],
            "num_segments": 0,
            "num_layers": config["num_hidden_layers"],
            "num_heads": config["num_attention_heads"],
            "hidden_dim": config["hidden_size"],
            "intermediate_dim": config["intermediate_size"],
            "activation": activation_named(config.get("hidden_activation", "gelu")),
            "epsilon": config.get("norm_eps", 1e-5),
            "dropout": config.get("mlp_dropout", 0.0),
            "attention_dropout": config.get("attention_dropout", 0.0),
            "positions": {"kind": "rotary", "blocks": blocks},
            "gated": True,
            "norm_first": True,
            "no_bias": [part for part, key in _BIAS_KEYS.items() if not config.get(key)],
        }

    def head_arguments(self, config: Json) -> Json:
        dense = {
            "kind": "dense",
            "units": config["hidden_size"],
            "activation": activation_named(config.get("classifier_activation", "gelu")),
            "use_bias": bool(config.get("classifier_bias")),
        }
        norm = {
            "kind": "norm",
            "epsilon": config.get("norm_eps", 1e-5),
            "use_bias": bool(config.get("norm_bias")),
        }
        return {"pooling": config.get("classifier_pooling", "cls"), "modules": [dense, norm]}

    def layers_of_block(self, index: int) -> Layers:
        return {k: v for k, v in self.block_layers.items() if index or k != "attention_norm"}

    def to_config(self, original: Json, encoder: Json) -> Json:
        kinds = [_LOCAL if block["reach"] else _GLOBAL for block in encoder["positions"]["blocks"]]
        return super().to_config(original, encoder) | {"layer_types": kinds}


def _base(config: Json, kind: str) -> float:
    """Returns the base of the frequencies, from where transformers 5 or else 4 stores it."""
    rope = ((config.get("rope_parameters") or {}).get(kind) or {}) | (
        config.get("rope_scaling") or {}
    )
    if (scaling := rope.get("rope_type", rope.get("type", "default"))) != "default":
        raise Unsupported(f"{scaling} scaling of its rotary positions")
    base: Any = config.get("global_rope_theta", 160_000)
    if kind == _LOCAL:
        base = config.get("local_rope_theta", 10_000) or base
    return float(rope.get("rope_theta", base))
