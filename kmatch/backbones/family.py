"""This module defines the interface through which each family of backbones is read."""

from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]
Weights = dict[str, np.ndarray]


class Unsupported(Exception):
    """A model has a feature that kmatch cannot reproduce exactly.

    The argument names the feature, and completes the sentence "The model has ...".
    """


class Family:
    """Reads the checkpoints that share one architecture and one way of naming their weights.

    To add a family, subclass `TransformersFamily` in a new file and list it in `backbone.FAMILIES`.
    """

    head_activation = "tanh"  # The activation of the classification head's hidden layer.

    def encoder_arguments(self, config: Json) -> Json:
        """Returns the arguments of `TransformerEncoder`, given the checkpoint's `config.json`.

        Raises `Unsupported` for a setting that the encoder cannot reproduce.
        """
        raise NotImplementedError

    def head_arguments(self, config: Json) -> Json:
        """Returns the arguments of `BERT` that give it this family's classification head."""
        return {"head_activation": self.head_activation}

    def read_weights(self, folder: Path, encoder: Json, has_head: bool) -> Weights:
        """Returns the checkpoint's weights, under the names and in the shapes of a matcher's.

        `encoder` is the result of `encoder_arguments`. The encoder's weights have names that start
        with `encoder/`, and a classification head ends in `logits`.
        """
        raise NotImplementedError
