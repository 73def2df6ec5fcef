"""The layout of a run folder, and writing that leaves a result whole or absent."""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import safetensors

from kmatch.errors import UserError
from kmatch.storage.drafts import whole

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
SUMMARY = "summary.json"
SAVED_MODEL = "saved_model.pb"


@dataclasses.dataclass(frozen=True)
class Run:
    """Where each stage finds the others' results."""

    root: Path

    @classmethod
    def at(cls, folder: str | os.PathLike[str]) -> Self:
        return cls(Path(folder).expanduser())

    @property
    def data(self) -> Path:
        """Texts, labels and groups, in a folder a split."""
        return self.root / "data"

    @property
    def tokens(self) -> Path:
        """The tokenizer, any embedding table, and token ids in a folder a split."""
        return self.root / "tokens"

    @property
    def teaching(self) -> Path:
        """With a teacher: one split's texts and tokens, of all the pairs that it has scored."""
        return self.root / "teaching"

    @property
    def teacher_logits(self) -> Path:
        return self.teaching / "teacher_logits.npy"

    @property
    def training(self) -> Path:
        """The settings, the checkpoints and, once training has ended, a summary."""
        return self.root / "train"

    @property
    def best_checkpoint(self) -> Path:
        return self.training / "best.safetensors"

    @property
    def latest_checkpoint(self) -> Path:
        return self.training / "latest.safetensors"

    @property
    def history(self) -> Path:
        """The losses, dev metrics and distances at the start and at each evaluation."""
        return self.training / "history.json"

    @property
    def first_features(self) -> Path:
        """`[2, pairs, dim]`: both sides' features on a sample of dev, before training."""
        return self.training / "first_features.npy"

    @property
    def best_features(self) -> Path:
        return self.training / "best_features.npy"

    @property
    def tensorboard(self) -> Path:
        return self.root / "tensorboard"

    @property
    def evaluations(self) -> Path:
        return self.root / "eval"

    @property
    def folders(self) -> list[Path]:
        results = [self.evaluations, self.tensorboard, self.training, self.teaching]
        return [*results, self.tokens, self.data]

    @property
    def replacement(self) -> "Run":
        """Where a run that is to replace this one is made, so that this one lasts until then."""
        return Run(self.root / ".replacement")

    def has_split(self, split: str) -> bool:
        return (self.data / split / "labels.npy").is_file()

    @property
    def held_out_splits(self) -> list[str]:
        return list(filter(self.has_split, ("dev", "test")))

    @property
    def settings(self) -> dict[str, Any]:
        """Those that shaped its model."""
        return read_manifest(self.training)["settings"]

    @property
    def warnings(self) -> list[str]:
        """What may make its figures misleading."""
        on_training = read_optional_json(self.training / MANIFEST).get("warnings", [])
        return [*read_json(self.data / SUMMARY)["warnings"], *on_training]

    @property
    def has_data(self) -> bool:
        return is_artifact(self.data)

    @property
    def has_started(self) -> bool:
        """Whether training has recorded its settings."""
        return is_artifact(self.training)

    @property
    def is_finished(self) -> bool:
        return (self.training / SUMMARY).is_file()

    def require_outside(self, path: Path) -> None:
        """Refuses an input among the run's files, where a later command could write over it."""
        for folder in self.folders:
            if path.resolve().is_relative_to(folder.resolve()):
                raise UserError(
                    f"{path} is in {folder}, which a run keeps for its own files. Move it, or "
                    "pass another --run_dir."
                )

    def require_model(self) -> None:
        if not self.best_checkpoint.is_file():
            found = "holds no trained model" if self.root.is_dir() else "does not exist"
            raise UserError(f"{self.root} {found}. Pass the --run_dir that training printed.")
        for folder in (self.data, self.tokens, self.training):
            read_manifest(folder)


def is_artifact(folder: Path) -> bool:
    """Whether `folder` holds a complete result. Without a manifest, it holds only users' files."""
    return (folder / MANIFEST).is_file()


@contextlib.contextmanager
def new_artifact(folder: Path, **manifest: Any) -> Iterator[Path]:
    """Yields an empty folder to fill, which appears as `folder`, with a manifest, at the end."""
    is_own = is_artifact(folder) and read_manifest(folder)
    with whole(folder) as draft:
        draft.mkdir()
        yield draft
        write_json(draft / MANIFEST, {"format_version": FORMAT_VERSION, **manifest})
        for path in [] if is_own else draft.iterdir():
            if (taken := folder / path.name).is_file():
                raise UserError(f"{taken} was not written by kmatch, and is in the way. Move it.")


def read_manifest(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / MANIFEST)


def read_notes(path: Path) -> dict[str, Any]:
    """What a checkpoint holds besides its weights."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            notes = json.loads((file.metadata() or {}).get("kmatch", "{}"))
    except (safetensors.SafetensorError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or train again.") from None
    return check_version(notes, path)


def read_versioned(path: Path) -> dict[str, Any]:
    return check_version(read_json(path), path)


def check_version(content: dict[str, Any], path: Path) -> dict[str, Any]:
    version = content.get("format_version")
    if not isinstance(version, int):
        raise UserError(f"{path} was not written by kmatch: it has no format version.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this kmatch reads up to "
            f"{FORMAT_VERSION}. Upgrade kmatch."
        )
    return content


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}.") from None


def read_optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def write_json(path: Path, content: dict[str, Any]) -> None:
    with whole(path) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def fingerprint(*parts: Any) -> str:
    """A digest of JSON-like values, in which a `Path` stands for its file's content."""

    def digest_file(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return hashlib.sha256(
        json.dumps(parts, sort_keys=True, default=digest_file).encode()
    ).hexdigest()
