"""The layout of a run folder. Stages find each other's results only through this class."""

import dataclasses
import os
from pathlib import Path
from typing import Self, cast

from kmatch.errors import UserError
from kmatch.storage import metadata
from kmatch.storage.artifacts import (
    SUMMARY,
    is_artifact,
    read_json,
    read_manifest,
    read_notes,
    read_optional_json,
)

SPLITS = ("train", "dev", "test")


@dataclasses.dataclass(frozen=True)
class _Inside:
    """A class attribute that gives a path inside each run's folder."""

    relative: str

    def __get__(self, run: "Run", owner: type) -> Path:
        return run.root / self.relative


@dataclasses.dataclass(frozen=True)
class Run:
    """A run's folder, with the path of everything in it and the metadata that it stores."""

    root: Path

    data = _Inside("data")  # Texts, labels and groups, in a folder for each split.
    tokens = _Inside("tokens")  # The tokenizer, any embedding table, and each split's token ids.
    teaching = _Inside("teaching")  # Train's pairs and any unlabelled ones, with their tokens.
    teacher_logits = _Inside("teaching/teacher_logits.npy")
    narrowed_teacher = _Inside("teaching/narrowed.safetensors")  # What a student starts from.
    training = _Inside("train")
    best_checkpoint = _Inside("train/best.safetensors")
    latest_checkpoint = _Inside("train/latest.safetensors")  # The resume point.
    held_out = _Inside("train/held_out.npz")  # The step and the logits that cross-validation chose.
    choice_file = _Inside("train/choice.json")  # What was tried, if train chose the model.
    faq = _Inside("train/faq")  # The FAQ that the run was trained from, and its labelled queries.
    search = _Inside("train/search")  # How a run that was trained from qrels weighs its evidence.
    history = _Inside("train/history.json")  # The losses and dev metrics at each evaluation.
    first_features = _Inside("train/first_features.npy")  # [2, pairs, dim], on a sample of dev.
    best_features = _Inside("train/best_features.npy")
    training_summary_file = _Inside(f"train/{SUMMARY}")
    tensorboard = _Inside("tensorboard")
    best_events = _Inside("tensorboard/best")  # A sweep's record of the best checkpoint's metrics.
    evaluations = _Inside("eval")
    file_evaluations = _Inside("eval/files")
    faq_evaluations = _Inside("eval/faq")
    search_evaluations = _Inside("eval/search")
    report = _Inside("report.html")
    sweep_log = _Inside("log.txt")
    sweep_failure = _Inside("failure.txt")

    @classmethod
    def at(cls, folder: str | os.PathLike[str]) -> Self:
        return cls(Path(folder).expanduser())

    def pairs_of(self, split: str) -> Path:
        return self.data / split

    def tokens_of(self, split: str) -> Path:
        return self.tokens / split

    def evaluation_of(self, split: str) -> Path:
        return self.evaluations / split

    @property
    def folders(self) -> list[Path]:
        """The folders that stages write, with the latest stage's first."""
        results = [self.evaluations, self.tensorboard, self.training, self.teaching]
        return [*results, self.tokens, self.data]

    @property
    def replacement(self) -> "Run":
        """The hidden run that an overwrite trains in, so that this one lasts until it is done."""
        return Run(self.root / ".replacement")

    @property
    def race(self) -> Path:
        """The hidden folder in which candidates are tried, while train chooses a model."""
        return self.root / ".race"

    @property
    def choice(self) -> metadata.Choice | None:
        """How train chose the run's model, or None if the user named it."""
        return cast(metadata.Choice, read_optional_json(self.choice_file)) or None

    @property
    def data_manifest(self) -> metadata.DataManifest:
        return cast(metadata.DataManifest, read_manifest(self.data))

    @property
    def data_summary(self) -> metadata.DataSummary:
        return cast(metadata.DataSummary, read_json(self.data / SUMMARY))

    @property
    def tokens_manifest(self) -> metadata.TokensManifest:
        return cast(metadata.TokensManifest, read_manifest(self.tokens))

    @property
    def tokens_summary(self) -> metadata.Json:
        return read_json(self.tokens / SUMMARY)

    @property
    def training_manifest(self) -> metadata.TrainingManifest:
        return cast(metadata.TrainingManifest, read_manifest(self.training))

    @property
    def training_summary(self) -> metadata.TrainingSummary:
        """Only a finished run has one."""
        return cast(metadata.TrainingSummary, read_json(self.training_summary_file))

    @property
    def checkpoint_notes(self) -> metadata.CheckpointNotes:
        return cast(metadata.CheckpointNotes, read_notes(self.best_checkpoint))

    @property
    def settings(self) -> metadata.Json:
        """The resolved settings that shaped the run's model."""
        return self.training_manifest["settings"]

    @property
    def warnings(self) -> list[str]:
        """The warnings from ingest and training about what may make the figures misleading."""
        on_training = self.training_manifest["warnings"] if self.has_started else []
        return [*self.data_summary["warnings"], *on_training]

    @property
    def has_data(self) -> bool:
        return is_artifact(self.data)

    @property
    def has_started(self) -> bool:
        """Whether training has begun, and so has recorded its settings."""
        return is_artifact(self.training)

    @property
    def is_finished(self) -> bool:
        return self.training_summary_file.is_file()

    def has_split(self, split: str) -> bool:
        return (self.pairs_of(split) / "labels.npy").is_file()

    @property
    def held_out_splits(self) -> list[str]:
        return list(filter(self.has_split, ("dev", "test")))

    def require_outside(self, path: Path) -> None:
        """Refuses an input among the run's files, where a later command could write over it."""
        for folder in self.folders:
            if path.resolve().is_relative_to(folder.resolve()):
                raise UserError(
                    f"{path} is in {folder}, which a run keeps for its own files. Move it, or "
                    "pass another `run_dir`."
                )

    def require_model(self) -> None:
        """Refuses a folder with no trained model, or one that a newer kmatch wrote."""
        if not self.best_checkpoint.is_file():
            found = "holds no trained model" if self.root.is_dir() else "does not exist"
            raise UserError(f"{self.root} {found}. Pass the `run_dir` that training printed.")
        for folder in (self.data, self.tokens, self.training):
            read_manifest(folder)
