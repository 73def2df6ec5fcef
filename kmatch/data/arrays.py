"""Stores texts and token ids as memory-mapped rows of different lengths."""

import dataclasses
import mmap
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import DTypeLike


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Row i is `values[offsets[i]:offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def open(cls, stem: Path, dtype: DTypeLike) -> Self:
        path = stem.with_suffix(".values")
        # An empty file cannot be mapped.
        values = np.memmap(path, dtype, "r") if path.stat().st_size else np.zeros(0, dtype)
        offsets = np.memmap(stem.with_suffix(".offsets"), np.int64, "r")
        return cls(np.asarray(values), np.asarray(offsets))

    @classmethod
    def of_bytes(cls, rows: list[bytes]) -> Self:
        return cls(np.frombuffer(b"".join(rows), np.uint8), np.cumsum([0, *map(len, rows)]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        return self.offsets[rows + 1] - self.offsets[rows]

    def take(self, rows: np.ndarray) -> Self:
        """Returns a copy in memory of the rows at these indices."""
        lengths = self.lengths(rows)
        offsets = np.append(0, np.cumsum(lengths))
        shifts = np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        return type(self)(self.values[shifts + np.arange(offsets[-1])], offsets)

    def followed_by(self, other: Self) -> Self:
        """Returns these rows and then those of `other`, in memory."""
        offsets = np.append(self.offsets, other.offsets[1:] + self.offsets[-1])
        return type(self)(np.append(self.values, other.values), offsets)

    def padded(self, rows: np.ndarray) -> np.ndarray:
        """Returns the rows as `[rows, longest]`, padded with zeros."""
        lengths = self.lengths(rows)
        mask = np.arange(lengths.max(initial=0)) < lengths[:, None]
        grid = np.zeros(mask.shape, self.values.dtype)
        grid[mask] = copy_out(
            self.values, (self.offsets[rows, None] + np.arange(mask.shape[1]))[mask]
        )
        return grid


class RaggedWriter:
    """Appends rows to the two files that `Ragged.open` maps, holding none of them in memory."""

    def __init__(self, stem: Path, dtype: DTypeLike) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        self._dtype = dtype
        self._values = stem.with_suffix(".values").open("wb")
        self._offsets = stem.with_suffix(".offsets").open("wb")
        self._offsets.write(np.int64(0).tobytes())
        self._size = 0

    def append(self, values: np.ndarray, lengths: np.ndarray) -> None:
        """Adds `len(lengths)` rows, whose values come end to end."""
        self._values.write(np.asarray(values, self._dtype).tobytes())
        self._offsets.write((self._size + np.cumsum(lengths, dtype=np.int64)).tobytes())
        self._size += len(values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._values, self._offsets:
            pass


def copy_out(array: np.ndarray, index: slice | np.ndarray) -> np.ndarray:
    """Returns a copy of `array[index]`, and releases the mapped pages so that memory stays low."""
    part = np.array(array[index])
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap):
        owner.madvise(mmap.MADV_DONTNEED)
    return part
