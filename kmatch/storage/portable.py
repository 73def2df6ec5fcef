"""The files of a portable model, which lie in a folder inside an exported version."""

import dataclasses
import zlib
from pathlib import Path
from typing import Any, Self

from kmatch.errors import UserError
from kmatch.storage import artifacts, cache
from kmatch.storage.metadata import Json

_FOLDER = "portable"


@dataclasses.dataclass(frozen=True)
class PortableFolder:
    """Gives the path of each file. A model has only those that it needs."""

    root: Path

    @classmethod
    def of(cls, version: Path) -> Self:
        return cls(version / _FOLDER)

    @property
    def exists(self) -> bool:
        return artifacts.is_artifact(self.root)

    @property
    def tokenizer(self) -> Path:
        return self.root / "tokenizer"

    @property
    def vectors(self) -> Path:
        return self.root / "token_vectors.npy"

    @property
    def head(self) -> Path:
        return self.root / "head.onnx"

    @property
    def blend(self) -> Path:
        return self.root / "blend.npz"

    @property
    def exits(self) -> Path:
        return self.root / "exits.npz"

    @property
    def network(self) -> Path:
        return self.root / "network.onnx"

    def block(self, number: int) -> Path:
        return self.root / f"block_{number}.onnx"

    @property
    def notes(self) -> Json:
        return artifacts.read_manifest(self.root)

    def write_notes(self, **notes: Any) -> None:
        """Writes the manifest, with a checksum of each file that is there now."""
        manifest = self.root / artifacts.MANIFEST
        files = sorted(path for path in self.root.rglob("*") if path.is_file() and path != manifest)
        checksums = {path.relative_to(self.root).as_posix(): _checksum(path) for path in files}
        notes |= {"format_version": artifacts.FORMAT_VERSION, "checksums": checksums}
        artifacts.write_json(manifest, notes)

    def checked_notes(self) -> Json:
        """Returns the manifest, unless a file has changed. Damaged weights would load unnoticed."""
        notes = self.notes
        for name, checksum in notes["checksums"].items():
            if not (path := self.root / name).is_file() or _checksum(path) != checksum:
                raise UserError(
                    f"{path} is missing or damaged. Copy or export the model again. If this is in "
                    f"kmatch's cache, delete {self.root.parent}."
                )
        return notes


def cached_version(*key: Any) -> Path:
    """Returns where the user's cache keeps the int8 conversion of a run or a published model."""
    return cache.cache_folder() / "int8" / artifacts.fingerprint(*key)


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())
