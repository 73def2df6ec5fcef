"""An exported TensorFlow SavedModel as the source of a model."""

import dataclasses
from pathlib import Path
from typing import Self

from kmatch.inference.runtime import Runtime
from kmatch.inference.sources.source import ModelSource
from kmatch.storage import exports
from kmatch.storage.metadata import ModelMetadata, SideChecksums


@dataclasses.dataclass(frozen=True)
class SavedModelSource(ModelSource):
    """One numbered version in an export folder."""

    version: Path

    @classmethod
    def find(cls, location: str) -> Self | None:
        """Takes one version, or an export folder, which stands for its newest version."""
        path = Path(location).expanduser()
        version = path if exports.is_saved_model(path) else exports.newest(path)
        if version is None:
            return None
        exports.read_metadata(version)  # This refuses a folder that kmatch did not export.
        exports.require_no_wildcard(version)
        return cls(version)

    @property
    def path(self) -> Path:
        return self.version

    def identity(self) -> str:
        return exports.weights_digest(self.version)

    def open(self, precision: str) -> tuple[ModelMetadata, Runtime]:
        from kmatch.inference.tensorflow_runtime import TensorFlowRuntime  # This is a slow import.

        return exports.read_metadata(self.version), TensorFlowRuntime.load(self.version)

    @property
    def fixed_precision(self) -> str:
        return exports.read_metadata(self.version)["precision"]

    def training_columns(self) -> dict[str, str]:
        return exports.read_metadata(self.version)["columns"]

    def input_digests(self) -> list[str]:
        return exports.read_metadata(self.version).get("input_digests", [])

    def side_checksums(self) -> SideChecksums:
        return exports.read_side_checksums(self.version)
