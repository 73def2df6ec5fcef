"""This module describes ELECTRA checkpoints."""

from typing import ClassVar

from kmatch.backbones.bert import Bert
from kmatch.backbones.family import Json, Unsupported


class Electra(Bert):
    """Describes ELECTRA, which is BERT with another classification head."""

    class_name = "Electra"
    prefix = "electra."
    head_layers: ClassVar = {"pooler": "classifier.dense", "logits": "classifier.out_proj"}
    head_activation = "gelu"

    def encoder_arguments(self, config: Json) -> Json:
        if config["embedding_size"] != config["hidden_size"]:
            raise Unsupported("embeddings of another width than its layers")
        return super().encoder_arguments(config)
