"""Writes ingested pairs, and reads them for the later stages."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from kmatch.data.arrays import Ragged, RaggedWriter, copy_out
from kmatch.progress import chunks
from kmatch.storage.run import Run

LEFT_OUT = "left_out.csv"  # The file, line and reason of each row that is in no split.
_SIDES = ("texts_a", "texts_b")
_ARRAYS = ("labels", "groups", "lines")
_CHUNK_ROWS, _CHUNK_BYTES = 8192, 1 << 24
_COPIED_ROWS = 1024


@dataclasses.dataclass(frozen=True)
class LabelSchema:
    """Says what a run's labels mean. Its fields are top-level keys of the data's summary."""

    task: str
    labels: tuple[str, ...] = ()  # Sorted. Empty where labels are quantities.
    positive_label: str | None = None
    label_range: tuple[float, float] = (0.0, 1.0)  # Train's lowest and highest stored label.

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls.from_dict(run.data_summary)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        low, high = stored["label_range"]
        return cls(stored["task"], tuple(stored["labels"]), stored["positive_label"], (low, high))


@dataclasses.dataclass(frozen=True)
class Pairs:
    """Holds the pairs of one split, in file order."""

    texts_a: Ragged  # UTF-8 bytes
    texts_b: Ragged
    labels: np.ndarray  # float64: a class's index, a grade (0 is wrong) or a value
    groups: np.ndarray  # int32 from 0: the query or group of each pair, or zeros if there are none
    lines: np.ndarray  # int64: where each pair stood in its file

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Memory-maps the pairs that `write_texts` and `write_arrays` saved in `folder`."""
        texts_a, texts_b = (Ragged.open(folder / side, np.uint8) for side in _SIDES)
        arrays = {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in _ARRAYS}
        return cls(texts_a, texts_b, **arrays)

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return map(self.texts, range(len(self)))

    def texts(self, row: int) -> tuple[str, str]:
        return self.texts_a[row].tobytes().decode(), self.texts_b[row].tobytes().decode()

    def take(self, rows: np.ndarray) -> Self:
        """Returns a copy in memory of the pairs at the indices `rows`."""
        arrays = {name: getattr(self, name)[rows] for name in _ARRAYS}
        return type(self)(self.texts_a.take(rows), self.texts_b.take(rows), **arrays)

    def sample(self, most: int) -> Self:
        """Returns up to `most` evenly spaced pairs."""
        return self.take(np.arange(0, len(self), -(-len(self) // most)))

    def followed_by(self, other: Self) -> Self:
        """Returns both sets of pairs end to end. Their queries stay apart."""
        shift = self.groups.max() + 1 if self.groups.any() or other.groups.any() else 0
        return type(self)(
            self.texts_a.followed_by(other.texts_a),
            self.texts_b.followed_by(other.texts_b),
            np.append(self.labels, other.labels),
            np.append(self.groups, other.groups + shift),
            np.append(self.lines, other.lines),
        )


def write_texts(folder: Path, pairs: Iterable[Sequence[str]]) -> None:
    """Streams each `(text_a, text_b)` to `folder` as UTF-8, dropping any lone surrogate."""
    encoded = ((a.encode(errors="ignore"), b.encode(errors="ignore")) for a, b in pairs)
    with (
        RaggedWriter(folder / _SIDES[0], np.uint8) as writer_a,
        RaggedWriter(folder / _SIDES[1], np.uint8) as writer_b,
    ):
        for chunk in chunks(encoded, lambda pair: sum(map(len, pair)), _CHUNK_ROWS, _CHUNK_BYTES):
            for writer, texts in zip((writer_a, writer_b), zip(*chunk, strict=True), strict=True):
                lengths = np.fromiter(map(len, texts), np.int64)
                writer.append(np.frombuffer(b"".join(texts), np.uint8), lengths)


def read_texts(folder: Path) -> Iterator[tuple[str, str]]:
    """Yields each `(text_a, text_b)` that `write_texts` saved in `folder`."""
    texts_a, texts_b = (Ragged.open(folder / side, np.uint8) for side in _SIDES)
    for row in range(len(texts_a)):
        yield texts_a[row].tobytes().decode(), texts_b[row].tobytes().decode()


def copy_texts(source: Path, target: Path, keep: np.ndarray) -> None:
    """Copies the texts of the rows that `keep`, `bool[rows]`, marks to another folder."""
    for side in _SIDES:
        texts = Ragged.open(source / side, np.uint8)
        with RaggedWriter(target / side, np.uint8) as writer:
            for start in range(0, len(keep), _COPIED_ROWS):
                kept = keep[start : start + _COPIED_ROWS]
                offsets = copy_out(texts.offsets, slice(start, start + len(kept) + 1))
                values = copy_out(texts.values, slice(offsets[0], offsets[-1]))
                lengths = np.diff(offsets)
                writer.append(values[np.repeat(kept, lengths)], lengths[kept])


def write_arrays(folder: Path, labels: np.ndarray, groups: np.ndarray, lines: np.ndarray) -> None:
    """Saves the fields of `Pairs` that have one number for each row."""
    for name, values in zip(_ARRAYS, (labels, groups, lines), strict=True):
        np.save(folder / f"{name}.npy", values)
