"""These fixtures write a user's file of pairs and ingest it."""

import csv
import dataclasses
import itertools
import os
from pathlib import Path

import pytest

from kmatch.data.pairs import LEFT_OUT, Pairs
from kmatch.ingestion.ingest import ingest_pairs
from kmatch.ingestion.sources import find_source
from kmatch.settings.data import DataSettings
from kmatch.storage import artifacts


@dataclasses.dataclass
class Ingested:
    """A data artifact, as plain Python values."""

    folder: Path

    @property
    def summary(self):
        return artifacts.read_json(self.folder / artifacts.SUMMARY)

    @property
    def left_out(self):
        with (self.folder / LEFT_OUT).open(encoding="utf-8", newline="") as file:
            return [(int(row["line"]), row["reason"]) for row in csv.DictReader(file)]

    def pairs(self, split="train"):
        return Pairs.open(self.folder / split)

    def rows(self, split="train"):
        pairs = self.pairs(split)
        return [(*pairs.texts(row), pairs.labels[row]) for row in range(len(pairs))]


@pytest.fixture
def write(tmp_path):
    """Saves text, bytes or rows (as CSV), and returns the path as a flag would give it."""

    def write(content, name="pairs.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(content)
        return str(path)

    return write


@pytest.fixture
def ingest(tmp_path):
    folders = (tmp_path / f"run-{number}" / "data" for number in itertools.count())

    def ingest(**flags):
        folder = next(folders)
        ingest_pairs(find_source(DataSettings(**flags)), folder)
        return Ingested(folder)

    return ingest


@pytest.fixture
def read(write, ingest):
    """Ingests one file as both train and dev, so that train holds all of it."""

    def read(content, name="pairs.csv", **flags):
        path = write(content, name)
        return ingest(train_file=path, dev_file=path, **flags)

    return read


@pytest.fixture
def benchmark_data():
    if not (folder := os.environ.get("KMATCH_BENCHMARK_DATA")):
        pytest.skip("KMATCH_BENCHMARK_DATA is not set")
    return Path(folder)
