"""Ingested pairs, as the later stages read them."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from kmatch.data.arrays import Ragged
from kmatch.storage.run import Run

LEFT_OUT = "left_out.csv"  # The file, line and reason of each row that is in no split.


@dataclasses.dataclass(frozen=True)
class LabelSchema:
    """What a run's labels mean. Its fields are top-level keys of the data's summary."""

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
    """One split, in file order."""

    texts_a: Ragged  # UTF-8 bytes
    texts_b: Ragged
    labels: np.ndarray  # float64: a class's index, a grade (0 is wrong) or a value
    groups: np.ndarray  # int32 from 0: the query of each pair; zeros unless the task is ranking
    lines: np.ndarray  # int64: where each pair stood in its file

    @classmethod
    def open(cls, folder: Path) -> Self:
        texts = [Ragged.open(folder / name, np.uint8) for name in ("texts_a", "texts_b")]
        labels, groups, lines = (
            np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("labels", "groups", "lines")
        )
        return cls(texts[0], texts[1], labels, groups, lines)

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return map(self.texts, range(len(self)))

    def texts(self, row: int) -> tuple[str, str]:
        return self.texts_a[row].tobytes().decode(), self.texts_b[row].tobytes().decode()
