"""The runtime that computes with TensorFlow, through the signatures that TF Serving calls."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401  This registers the tokenizer's ops.
from google.protobuf.message import DecodeError

from kmatch.errors import UserError
from kmatch.inference.runtime import Outputs, Runtime
from kmatch.tokenization.vocabulary import TokenBatch


class TensorFlowRuntime(Runtime):
    """Runs a SavedModel, or the `ServingGraph` that one is saved from.

    Args:
        signatures: The serving functions, by name.
        module: The object that owns the `tokenizer` and the `weights` that the signatures read.
    """

    def __init__(self, signatures: Mapping[str, Any], module: Any) -> None:
        self.signatures, self.module = signatures, module

    @classmethod
    def load(cls, version: Path) -> Self:
        """Loads the SavedModel in the folder `version`. This imports none of the matchers."""
        try:
            module = tf.saved_model.load(str(version))
        except (OSError, IndexError, DecodeError, tf.errors.OpError) as error:
            raise UserError(f"{version} is damaged. Copy or export it again.") from error
        return cls(module.signatures, module)

    @property
    def embeds(self) -> bool:
        return "embed" in self.signatures

    def expect_few_calls(self) -> None:
        # A SavedModel's functions were traced long ago, and have no Python to run instead.
        self.signatures = {
            name: getattr(function, "python_function", function)
            for name, function in self.signatures.items()
        }

    @property
    def matches(self) -> bool:
        return "match" in self.signatures

    def score(self, text_a: list[str], text_b: list[str]) -> Outputs:
        return self._outputs("serving_default", text_a=as_tensor(text_a), text_b=as_tensor(text_b))

    def embed(self, texts: list[str], side: str = "a") -> np.ndarray:
        name = "embed_b" if side == "b" and "embed_b" in self.signatures else "embed"
        return self.signatures[name](text=as_tensor(texts))["embedding"].numpy()

    def compare(self, embeddings_a: np.ndarray, embeddings_b: np.ndarray) -> Outputs:
        a, b = tf.constant(embeddings_a), tf.constant(embeddings_b)
        return self._outputs("compare", embedding_a=a, embedding_b=b)

    def rescore(
        self, embeddings_a: np.ndarray, embeddings_b: np.ndarray, a: list[str], b: list[str]
    ) -> Outputs:
        inputs = {"embedding_a": tf.constant(embeddings_a), "text_a": as_tensor(a)}
        inputs |= {"embedding_b": tf.constant(embeddings_b), "text_b": as_tensor(b)}
        return self._outputs("rescore", **inputs)

    def match(self, queries: list[str]) -> Outputs:
        return self._outputs("match", query=as_tensor(queries))

    def tokenize(self, texts: list[str]) -> TokenBatch:
        token_ids, word_ids, truncated = self.module.tokenizer.tokenize(as_tensor(texts))
        tensors = token_ids.values, word_ids.values, token_ids.row_splits, truncated
        return TokenBatch(*(tensor.numpy() for tensor in tensors))

    def _outputs(self, signature: str, **inputs: tf.Tensor) -> Outputs:
        served = self.signatures[signature](**inputs)
        outputs = {name: tensor.numpy() for name, tensor in served.items()}
        for name in served:
            if served[name].dtype == tf.string:
                outputs[name] = np.frompyfunc(bytes.decode, 1, 1)(outputs[name])
        return outputs


def as_tensor(texts: list[str]) -> tf.Tensor:
    """Encodes texts as UTF-8. A lone surrogate is dropped, as the graph drops invalid bytes."""
    return tf.constant([text.encode(errors="ignore") for text in texts], tf.string)
