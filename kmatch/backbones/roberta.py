"""This module describes RoBERTa and XLM-R checkpoints."""

from typing import ClassVar

from kmatch.backbones.bert import Bert
from kmatch.backbones.family import Json


class Roberta(Bert):
    """Describes RoBERTa, which is BERT with no segments and with another head."""

    class_name = "Roberta"
    prefix = "roberta."
    head_layers: ClassVar = {"pooler": "classifier.dense", "logits": "classifier.out_proj"}
    has_segments = False

    def encoder_arguments(self, config: Json) -> Json:
        arguments = super().encoder_arguments(config)
        # RoBERTa numbers its positions from just after the id of its padding token.
        arguments["max_positions"] -= config.get("pad_token_id", 1) + 1
        return arguments


class XLMRoberta(Roberta):
    """Describes XLM-R, which is the same network with another tokenizer."""

    class_name = "XLMRoberta"
