"""Finds the files that the data flags name, and fingerprints the data that they would give."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from kmatch.formats.files import Origin, format_of
from kmatch.formats.paths import find_files, require_readable
from kmatch.ingestion.datasets import TRECQA_FILES, find_dataset
from kmatch.settings.data import DataSettings, FileSettings
from kmatch.settings.run import for_fingerprint
from kmatch.storage import artifacts
from kmatch.storage.run import SPLITS, Run
from kmatch.tables.in_memory import open_labelled
from kmatch.tables.record_columns import paired_columns
from kmatch.tables.table import Table, open_table

SAMPLE = Path(__file__).parents[1] / "data" / "sample.csv"
SAMPLE_DEV = SAMPLE.with_name("sample_dev.csv")
_LOCATIONS = ("train_file", "dev_file", "test_file", "data_dir")


@dataclasses.dataclass(frozen=True)
class Source:
    """Holds the files of each split, and the settings to read them with."""

    files: dict[str, list[Path]]  # By split.
    settings: DataSettings
    description: str
    is_sample: bool = False
    open_table: Callable[[Path, FileSettings], Table] = open_table
    run_fingerprint: str | None = None  # For a file that is read with a run's labels.
    # For each scratch file that holds a Python caller's pairs, the argument that they came in.
    arguments: Mapping[Path, str] = dataclasses.field(default_factory=dict)
    made_from: tuple[Path, ...] = ()  # The user's files, if kmatch made the pairs from them.

    def with_origins(self, files: tuple[Path, ...]) -> Self:
        """Returns a source that is known by the user's files from which its pairs were made."""
        description = f"pairs made from {files[0].name}" if files else self.description
        return dataclasses.replace(self, description=description, made_from=files)

    def with_arguments(self, arguments: Mapping[Path, str]) -> Self:
        """Returns a source whose messages name each scratch file by the argument that it holds."""
        in_memory = self.files["train"][0] in arguments
        description = "pairs in memory" if in_memory else self.description
        return dataclasses.replace(self, description=description, arguments=arguments)

    def open(self, path: Path) -> Table:
        """Opens one of the source's files."""
        if path in self.arguments:
            return open_labelled(Origin(path, self.arguments[path]))
        return self.open_table(path, self.settings)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the contents and settings, but not paths, so that files can be moved."""
        values = dataclasses.asdict(self.settings) | {"paired_columns": self._pairs_its_columns()}
        settings = for_fingerprint(values)
        for name in (*_LOCATIONS, *(["dev_fraction"] if "dev" in self.files else [])):
            del settings[name]
        contents = {
            split: [(format_of(file), file) for path in paths for file in _files_in(path)]
            for split, paths in self.files.items()
        }
        return artifacts.fingerprint(contents, settings, self.run_fingerprint)

    def _pairs_its_columns(self) -> bool:
        """Returns whether `paired_columns` makes any difference to how train is read."""
        settings = self.settings
        if settings.text_a_column or settings.text_b_column or not settings.train_file:
            return False
        return settings.paired_columns and bool(paired_columns(self.open(self.files["train"][0])))


def find_source(settings: DataSettings) -> Source:
    if settings.dataset:
        dataset, paths, implied = find_dataset(settings)
        files = {split: [path] for split, path in paths.items()}
        for path in paths.values():
            for file in _files_in(path):
                require_readable(file)
        description = f"{settings.dataset} in {settings.data_dir}"
        if "_sample" in paths["train"].name:
            description += ", with only a sample of its training set"
        return Source(files, implied, description, open_table=dataset.open_table)
    if settings.train_file is None:
        description = (
            "the bundled sample (model-written and model-labelled, only for trying kmatch)"
        )
        return Source(
            {"train": [SAMPLE], "dev": [SAMPLE_DEV]}, settings, description, is_sample=True
        )
    files = {
        split: find_files(pattern, f"{split}_file")
        for split in SPLITS
        if (pattern := getattr(settings, f"{split}_file")) is not None
    }
    return Source(files, settings, _describe(settings.train_file, files["train"]))


def find_file_source(
    pattern: str, settings: FileSettings, run: Run, ignore_label: tuple[str, ...] = ()
) -> Source:
    """Returns the source for a file on which to evaluate `run`."""
    manifest, summary = run.data_manifest, run.data_summary
    given = {
        field.name: getattr(settings, field.name) for field in dataclasses.fields(FileSettings)
    }
    ignored = (*manifest["settings"]["ignore_label"], *ignore_label)
    paths = find_files(pattern, "input_file")
    return Source(
        {"input": paths},
        DataSettings(**given, task=summary["task"], ignore_label=ignored),
        _describe(pattern, paths),
        open_table=functools.partial(open_table, run_columns=list(summary["columns"].values())),
        run_fingerprint=manifest["fingerprint"],
    )


def _files_in(path: Path) -> list[Path]:
    return [path / name for name in TRECQA_FILES.values()] if path.is_dir() else [path]


def _describe(pattern: str, paths: list[Path]) -> str:
    return pattern if len(paths) == 1 else f"{pattern} ({len(paths)} files)"
