"""A version in an export folder as the source of a model: a SavedModel, or a portable one."""

import dataclasses
from pathlib import Path
from typing import Self

from kmatch.inference.runtime import Runtime
from kmatch.inference.sources.source import ModelSource
from kmatch.storage import exports
from kmatch.storage.metadata import ModelMetadata, SideChecksums
from kmatch.storage.portable import PortableFolder


@dataclasses.dataclass(frozen=True)
class ExportSource(ModelSource):
    """One numbered version in an export folder."""

    version: Path

    @property
    def path(self) -> Path:
        return self.version

    @property
    def fixed_precision(self) -> str:
        return exports.read_metadata(self.version)["precision"]

    def training_columns(self) -> dict[str, str]:
        return exports.read_metadata(self.version)["columns"]

    def input_digests(self) -> list[str]:
        return exports.read_metadata(self.version).get("input_digests", [])

    def side_checksums(self) -> SideChecksums:
        return exports.read_side_checksums(self.version)


class SavedModelSource(ExportSource):
    @classmethod
    def find(cls, location: str) -> Self | None:
        if (version := _version_at(location)) is None:
            return None
        exports.require_no_wildcard(version)
        return cls(version)

    def identity(self) -> str:
        return exports.weights_digest(self.version)

    def open(self, precision: str) -> tuple[ModelMetadata, Runtime]:
        from kmatch.inference.tensorflow_runtime import TensorFlowRuntime  # This is a slow import.

        return exports.read_metadata(self.version), TensorFlowRuntime.load(self.version)


class PortableSource(ExportSource):
    @classmethod
    def find(cls, location: str) -> Self | None:
        version = _version_at(location)
        return cls(version) if version and PortableFolder.of(version).exists else None

    def identity(self) -> str:
        return PortableFolder.of(self.version).notes["identity"]

    def open(self, precision: str) -> tuple[ModelMetadata, Runtime]:
        from kmatch.inference.portable.runtime import PortableRuntime  # This loads ONNX Runtime.

        return exports.read_metadata(self.version), PortableRuntime(self.version)


def _version_at(location: str) -> Path | None:
    """Takes one version, or an export folder, which stands for its newest version."""
    path = Path(location).expanduser()
    version = path if exports.is_version(path) else exports.newest(path)
    if version:
        exports.read_metadata(version)  # This refuses a folder that kmatch did not export.
    return version


def export_at(version: Path) -> ExportSource:
    """Returns the source of a folder that is known to be a version, even a damaged one."""
    return (PortableSource if PortableFolder.of(version).exists else SavedModelSource)(version)
