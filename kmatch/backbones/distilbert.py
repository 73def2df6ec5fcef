"""This module describes DistilBERT checkpoints."""

from typing import ClassVar

from kmatch.backbones.bert import Bert
from kmatch.backbones.transformers_family import Layers


class DistilBert(Bert):
    """Describes DistilBERT, which is BERT with no segment embeddings and with other names."""

    depth_key = "n_layers"
    config_keys: ClassVar = {
        "num_heads": "n_heads",
        "hidden_dim": "dim",
        "intermediate_dim": "hidden_dim",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",
    }
    class_name = "DistilBert"
    prefix = "distilbert."
    blocks = "transformer.layer"
    block_layers: ClassVar[Layers] = {
        "query_key_value": ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        "attention_output": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "expansion": "ffn.lin1",
        "contraction": "ffn.lin2",
        "output_norm": "output_layer_norm",
    }
    head_layers: ClassVar = {"pooler": "pre_classifier", "logits": "classifier"}
    head_activation = "relu"
    has_segments = False
