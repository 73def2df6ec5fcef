"""This module reads DistilBERT checkpoints in the format of Hugging Face transformers."""

from typing import ClassVar

from kmatch.backbones.bert import Bert


class DistilBert(Bert):
    """Reads DistilBERT, which is BERT with no segment embeddings and with other names."""

    config_keys: ClassVar = {
        "num_layers": "n_layers",
        "num_heads": "n_heads",
        "hidden_dim": "dim",
        "intermediate_dim": "hidden_dim",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",
    }
    prefix = "distilbert."
    blocks = "transformer.layer"
    block_layers: ClassVar = {
        "query": "attention.q_lin",
        "key": "attention.k_lin",
        "value": "attention.v_lin",
        "attention_output": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "expansion": "ffn.lin1",
        "contraction": "ffn.lin2",
        "output_norm": "output_layer_norm",
    }
    head_layers: ClassVar = {"pooler": "pre_classifier", "logits": "classifier"}
    head_activation = "relu"
    has_segments = False
