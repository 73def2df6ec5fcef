"""This module describes DeBERTa-v3's checkpoints, whose architecture is called `deberta-v2`."""

from typing import ClassVar

from kmatch.backbones.bert import Bert
from kmatch.backbones.family import Json, Unsupported
from kmatch.backbones.transformers_family import Layers, activation_named


class Deberta(Bert):
    """Describes DeBERTa-v3, which is BERT with disentangled attention."""

    class_name = "DebertaV2"
    prefix = "deberta."
    block_layers: ClassVar[Layers] = {
        **Bert.block_layers,
        "query_key_value": tuple(f"attention.self.{p}_proj" for p in ("query", "key", "value")),
    }
    outer_layers: ClassVar[Layers] = {**Bert.outer_layers, "offsets/norm": "encoder.LayerNorm"}
    tables: ClassVar = {**Bert.tables, "offsets/embeddings": "encoder.rel_embeddings.weight"}
    head_layers: ClassVar = {"pooler": "pooler.dense", "logits": "classifier"}
    has_positions = has_segments = False

    def encoder_arguments(self, config: Json) -> Json:
        _require_version_3(config)
        arguments = super().encoder_arguments({"layer_norm_eps": 1e-7} | config)
        farthest = config.get("max_relative_positions", -1)
        positions = {
            "kind": "disentangled",
            "buckets": config["position_buckets"],
            "farthest": farthest if farthest > 0 else arguments["max_positions"],
        }
        return arguments | {"positions": positions}

    def head_arguments(self, config: Json) -> Json:
        return {"head_activation": activation_named(config.get("pooler_hidden_act", "gelu"))}


def _require_version_3(config: Json) -> None:
    """Refuses the other variants that transformers builds from the same class."""
    width, kinds = config["hidden_size"], config.get("pos_att_type") or []
    is_as_in_version_3 = {
        "relative_attention": config.get("relative_attention"),
        "share_att_key": config.get("share_att_key"),
        "pos_att_type": "c2p" in kinds and "p2c" in kinds,
        "position_buckets": config.get("position_buckets", 0) > 0,
        "position_biased_input": not config.get("position_biased_input", True),
        "norm_rel_ebd": config.get("norm_rel_ebd") == "layer_norm",
        "type_vocab_size": not config.get("type_vocab_size"),
        "conv_kernel_size": not config.get("conv_kernel_size"),
        "embedding_size": config.get("embedding_size", width) == width,
        "pooler_hidden_size": config.get("pooler_hidden_size", width) == width,
    }
    for key, is_right in is_as_in_version_3.items():
        if not is_right:
            raise Unsupported(f"{key}={config.get(key)}, unlike DeBERTa-v3")
