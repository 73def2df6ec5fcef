"""This module describes MPNet's checkpoints."""

from typing import ClassVar

from kmatch.backbones.family import Json, Unsupported
from kmatch.backbones.roberta import Roberta
from kmatch.backbones.transformers_family import Layers


class MPNet(Roberta):
    """Describes MPNet, which is RoBERTa with a bias for each distance between two tokens."""

    class_name = "MPNet"
    prefix = "mpnet."
    block_layers: ClassVar[Layers] = {
        **Roberta.block_layers,
        "query_key_value": ("attention.attn.q", "attention.attn.k", "attention.attn.v"),
        "attention_output": "attention.attn.o",
        "attention_norm": "attention.LayerNorm",
    }
    tables: ClassVar = {
        **Roberta.tables,
        "offsets/biases": "encoder.relative_attention_bias.weight",
    }

    def encoder_arguments(self, config: Json) -> Json:
        if (buckets := config.get("relative_attention_num_buckets", 32)) != 32:
            raise Unsupported(f"relative_attention_num_buckets={buckets}")
        return super().encoder_arguments(config) | {"positions": {"kind": "biased"}}
