"""A published encoder or cross-encoder as the source of a model."""

import dataclasses
from pathlib import Path
from typing import Self

from kmatch.backbones import hub
from kmatch.inference.runtime import Runtime
from kmatch.inference.sources.source import ModelSource
from kmatch.storage import exports
from kmatch.storage.metadata import Json, ModelMetadata


@dataclasses.dataclass(frozen=True)
class EncoderSource(ModelSource):
    """An encoder or a cross-encoder on the hub or in a folder, used as it was published."""

    name: str

    @classmethod
    def find(cls, location: str) -> Self | None:
        # The hub needs its prefix. Otherwise a mistyped `runs/faq` could load a stranger's model.
        is_folder = (Path(location).expanduser() / "config.json").is_file()
        return cls(location) if location.startswith("hf://") or is_folder else None

    @property
    def path(self) -> Path:
        return Path(hub.hub_name(self.name))

    @property
    def is_trained(self) -> bool:
        return bool(self._notes())

    def training_columns(self) -> dict[str, str]:
        return self._notes().get("columns") or super().training_columns()

    def _notes(self) -> Json:
        folder = hub.local_folder(self.name)
        return exports.read_huggingface_notes(folder) if folder else {}

    def identity(self) -> str:
        return hub.model_identity(self.name)

    def open(self, precision: str) -> tuple[ModelMetadata, Runtime]:
        # These import TensorFlow and Keras.
        from kmatch.inference.graph import ServingGraph, require_tensorflow_backend
        from kmatch.inference.pretrained import open_pretrained

        require_tensorflow_backend()
        graph = ServingGraph(*open_pretrained(self.name, precision), self.training_columns())
        return graph.metadata, graph.runtime
