"""The layout of a run folder."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Self

from kmatch.errors import UserError
from kmatch.storage.artifacts import (
    MANIFEST,
    SUMMARY,
    is_artifact,
    read_json,
    read_manifest,
    read_optional_json,
)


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
