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

    To add a family, subclass this in a new file and list it in `kmatch.backbones.backbone`.
    """

    head_activation = "tanh"  # The activation of the classification head's hidden layer.

    def encoder_arguments(self, config: Json) -> Json:
        """Returns the arguments of `TransformerEncoder`, given the checkpoint's `config.json`.

        Raises `Unsupported` for a setting that the encoder cannot reproduce.
        """
        raise NotImplementedError

    def read_weights(self, folder: Path, encoder: Json, has_head: bool) -> Weights:
        """Returns the checkpoint's weights, under the names and in the shapes of a matcher's.

        `encoder` is the result of `encoder_arguments`. The encoder's weights have names that start
        with `encoder/`. A classification head is `pooler` (its hidden layer) and `logits`.
        """
        raise NotImplementedError


def layer_weights(name: str, weight: np.ndarray, bias: np.ndarray) -> Weights:
    """Returns the two arrays of a dense or a normalization layer, under Keras' names for them."""
    if name.endswith("norm"):
        return {f"{name}/gamma": weight, f"{name}/beta": bias}
    # keras-hub's attention kernels have an extra axis for the heads, which this flattens.
    return {f"{name}/kernel": weight.reshape(-1, bias.size), f"{name}/bias": bias.ravel()}


def fuse_attention(weights: Weights, num_layers: int) -> Weights:
    """Returns `weights` with each block's query, key and value joined into one projection."""
    weights = dict(weights)
    for index in range(num_layers):
        block = f"encoder/block_{index}"
        for kind in ("kernel", "bias"):
            parts = [weights.pop(f"{block}/{name}/{kind}") for name in ("query", "key", "value")]
            weights[f"{block}/query_key_value/{kind}"] = np.concatenate(parts, axis=-1)
    return weights
