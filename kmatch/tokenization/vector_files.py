"""This module reads GloVe, word2vec and fastText text files, and caches the parsed vectors."""

import codecs
import dataclasses
import gzip
import itertools
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import filelock
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from kmatch.data.arrays import copy_out
from kmatch.errors import UserError
from kmatch.storage import artifacts, cache

_LINES_PER_BLOCK = 2048
_HEADER = re.compile(rb"\d+ ([1-9]\d{0,5})")  # A header counts the words and the dimensions.

Line = tuple[int, bytes]  # This is a line's number, counted from 1, and its content.


@dataclasses.dataclass(frozen=True)
class VectorFile:
    """Holds a file's words and vectors in its order, which by convention is by frequency."""

    words: list[bytes]
    vectors: np.ndarray  # float32 [words, dim], memory-mapped

    @classmethod
    def open(cls, path: Path) -> Self:
        """Returns the file's vectors from the cache, after parsing it if they are not there."""
        name = f"{cache.content_digest(path)}-v{artifacts.FORMAT_VERSION}"
        folder = cache.cache_folder() / "vectors" / name
        with filelock.FileLock(folder.with_suffix(".lock")):  # Runs of a sweep start together.
            if not folder.exists():
                for abandoned in folder.parent.glob(f".*{name}"):  # A killed run left it.
                    shutil.rmtree(abandoned)
                with artifacts.new_artifact(folder, source=str(path.resolve())) as draft:
                    _parse(path, draft)
        words = (folder / "words").read_bytes().split(b"\n")[:-1]
        return cls(words, np.memmap(folder / "vectors", np.float32, "r").reshape(len(words), -1))

    def read_into(self, table: np.ndarray, rows: np.ndarray) -> None:
        """Copies the vectors at `rows` into `table`, in blocks so as to bound memory."""
        for start in range(0, len(rows), _LINES_PER_BLOCK):
            block = slice(start, start + _LINES_PER_BLOCK)
            table[block] = copy_out(self.vectors, rows[block])


def _parse(path: Path, folder: Path) -> None:
    """Writes the file's words, one a line, and its raw float32 vectors into `folder`."""
    lines = _lines(path)
    opening = list(itertools.islice(lines, 2))
    header = _HEADER.fullmatch(opening[0][1]) if opening else None
    if header:
        del opening[0]
    if not opening:
        raise UserError(f"`embeddings`: {path} holds no vectors. Download it again.")
    dim = int(header[1]) if header else max(opening[0][1].count(b" "), 1)

    lines = itertools.chain(opening, lines)
    lines = iter(tqdm(lines, f"Reading {path.name}", unit=" words", leave=False, disable=None))
    with (folder / "words").open("wb") as words_file, (folder / "vectors").open("wb") as file:
        while block := list(itertools.islice(lines, _LINES_PER_BLOCK)):
            try:
                words, vectors = _parse_block(block, dim)
            except ValueError:
                number = next(line[0] for line in block if not _is_valid(line, dim))
                raise UserError(
                    f"{path}, line {number}: expected a word and {dim} finite numbers, separated "
                    "by spaces. `embeddings` takes a GloVe, word2vec or fastText file in its "
                    "text form, plain or gzipped."
                ) from None
            words_file.writelines(word + b"\n" for word in words)
            file.write(vectors.tobytes())


def _lines(path: Path) -> Iterator[Line]:
    """Yields the lines that are not blank. They stay bytes, as word2vec can cut a character."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb", 1 << 20) as file:
            for number, line in enumerate(file, 1):
                if line := line.removeprefix(codecs.BOM_UTF8).rstrip().replace(b"\t", b" "):
                    yield number, line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is damaged ({error}). Download it again.") from None


def _parse_block(block: list[Line], dim: int) -> tuple[list[bytes], np.ndarray]:
    """Returns the lines' words and their flat vectors, or raises `ValueError` for a bad line.

    A vector is a line's last `dim` fields, since a word can hold spaces.
    """
    lines = pa.array([line for _, line in block], pa.large_binary())
    fields = pc.split_pattern(lines, " ", max_splits=dim, reverse=True)
    if len(fields.values) != len(block) * (dim + 1):
        raise ValueError("A line is short.")
    vectors = pc.list_slice(fields, 1).flatten().cast(pa.float32()).to_numpy()
    if not np.isfinite(vectors).all():
        raise ValueError("A number is not finite.")
    return pc.list_element(fields, 0).to_pylist(), vectors


def _is_valid(line: Line, dim: int) -> bool:
    try:
        _parse_block([line], dim)
    except ValueError:
        return False
    return True
