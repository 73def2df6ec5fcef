"""The base class of sources whose model is built from Keras layers: runs and published models."""

import abc
import importlib.metadata
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.inference.runtime import Runtime
from kmatch.inference.sources.exported import PortableSource
from kmatch.inference.sources.source import ModelSource
from kmatch.progress import steps
from kmatch.settings.training import INT8
from kmatch.storage import artifacts, exports, portable
from kmatch.storage.metadata import ModelMetadata

if TYPE_CHECKING:
    from kmatch.evaluation.checkpoint import Checkpoint
    from kmatch.tokenization.tokenizers import Tokenizer

_PAIRS_PER_CALL = 4096


class CheckpointSource(ModelSource):
    """A model that can compute in any precision. Its late imports load TensorFlow and Keras."""

    @abc.abstractmethod
    def build(self, precision: str) -> "tuple[Checkpoint, Tokenizer]":
        """Returns the Keras model, computing in `precision`, and its tokenizer."""

    def open(self, precision: str) -> tuple[ModelMetadata, Runtime]:
        if precision == INT8:
            return PortableSource(self.in_int8()).open(precision)
        from kmatch.inference.graph import ServingGraph, require_tensorflow_backend

        require_tensorflow_backend()
        graph = ServingGraph(*self.build(precision), self.training_columns())
        return graph.metadata, graph.runtime

    def in_int8(self) -> Path:
        """Returns the cached folder of this model as a portable one, which it makes only once."""
        identity, columns = self.identity(), self.training_columns()
        version = portable.cached_version(identity, columns, importlib.metadata.version("kmatch"))
        if not version.exists():
            from kmatch.inference.description import describe
            from kmatch.inference.graph import require_tensorflow_backend
            from kmatch.inference.portable.conversion import convert

            require_tensorflow_backend()
            checkpoint, tokenizer = self.build("float32")
            metadata = describe(checkpoint, tokenizer.vocabulary, columns)
            metadata["precision"] = INT8
            with artifacts.whole(version) as draft:
                convert(checkpoint, tokenizer, draft, INT8, identity)
                exports.write_metadata(draft, metadata, {})
        return version

    def int8_logits(self, pairs: Pairs, lowers_unreadable: bool = True) -> np.ndarray:
        """Returns the `[pairs, num_outputs]` logits of stored pairs, after any blend."""
        from kmatch.inference.portable.runtime import PortableRuntime

        runtime, parts = PortableRuntime(self.in_int8(), lowers_unreadable), []
        for step in steps(len(pairs), _PAIRS_PER_CALL, "Scoring"):
            text_a, text_b = zip(*map(pairs.texts, range(step.start, step.stop)), strict=True)
            parts.append(runtime.logits(list(text_a), list(text_b)))
        return np.concatenate(parts, dtype=np.float32)
