"""One pass over a split's tables: texts go to disk, and every row is kept or accounted for."""

import array
import bisect
import collections
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.data.arrays import RaggedWriter
from kmatch.errors import UserError
from kmatch.formats.cells import as_text, folded
from kmatch.formats.files import MAX_CELL_LENGTH, Origin, cell_too_long
from kmatch.ingestion.labels import TypedLabels
from kmatch.ingestion.sources import Source
from kmatch.progress import chunks
from kmatch.tables.columns import Columns, find_columns
from kmatch.tables.label_words import label_key
from kmatch.tables.table import Table

BLANK_LABEL, IGNORED_LABEL = "blank label", "ignored label"
SIDES = ("texts_a", "texts_b")
_CHUNK_ROWS = 8192
_CHUNK_BYTES = 1 << 24

LeftOutLog = Callable[[tuple[Path, int, str]], object]  # Takes a file, a line and a reason.


class Collected:
    """The usable rows of a split. Memory holds a few numbers a row, and never the texts."""

    def __init__(self, folder: Path, source: Source, log: LeftOutLog) -> None:
        self.folder = folder
        self.labels = TypedLabels(self.where)
        self.left_out: collections.Counter[str] = collections.Counter()
        self.columns: dict[str, str] = {}  # The first file's.
        self.long_rows = 0
        self.origins: list[Origin] = []
        self.starts: list[int] = []  # Each file's first row.
        self._source, self._log = source, log
        self._lines = array.array("q")
        self._hashes = bytearray()

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def lines(self) -> np.ndarray:
        return np.frombuffer(self._lines, np.int64)

    @property
    def hashes(self) -> np.ndarray:
        """`[3, rows]`: what identifies each row's text_a, text_b and group."""
        return np.frombuffer(self._hashes, "<u8").reshape(-1, 3).T

    def where(self, row: int) -> str:
        return self.origins[bisect.bisect_right(self.starts, row) - 1].at(self._lines[row])

    def read(self, paths: list[Path], preferred: Mapping[str, str] | None) -> None:
        """Reads every table in `paths`, trying the `preferred` column names first."""

        def pairs() -> Iterator[tuple[bytes, bytes]]:
            for path in paths:
                table = self._source.open(path)
                names = preferred or self.columns
                columns = find_columns(table, self._source.settings, preferred=names)
                self.columns = self.columns or columns.named(table)
                self.origins.append(table.origin)
                self.starts.append(len(self))
                yield from self._keep(table, columns)

        write_texts(self.folder, pairs())
        if not self._lines:
            reasons = ", ".join(f"{reason}: {count:,}" for reason, count in self.left_out.items())
            raise UserError(
                f"{self.origins[0]} has no usable pair ({reasons or 'no rows below the header'}). "
                "Each needs two texts and a label: check the file and the column flags."
            )

    def _keep(self, table: Table, columns: Columns) -> Iterator[tuple[bytes, bytes]]:
        """Records each usable row, and yields its texts."""
        settings, width = self._source.settings, len(table.names)
        ignored = set(map(label_key, settings.ignore_label))
        needs_group = columns.group is not None and settings.task in (None, "ranking")
        positions = [columns.text_a, columns.text_b, columns.label, columns.group]
        used = [at for at in positions if at is not None]

        def leave_out(line: int, reason: str) -> None:
            self.left_out[reason] += 1
            self._log((table.origin.path, line, reason))

        for line, cells in table.rows(leave_out):
            if len(cells) > width:
                self._allow_long_row(table, line, cells)
            text_a, text_b, label, *group = [_plain(cells[at], table, line, at) for at in used]
            if max(len(text_a), len(text_b), len(label)) > MAX_CELL_LENGTH:
                raise cell_too_long(table.origin.path, line)
            if not (text_a and text_b):
                leave_out(line, "blank text")
            elif not label:
                leave_out(line, BLANK_LABEL)
            elif ignored and label_key(label) in ignored:
                leave_out(line, IGNORED_LABEL)
            elif needs_group and not group[0]:
                leave_out(line, "blank group")
            else:
                self._lines.append(line)
                yield self._record(text_a, text_b, label, "".join(group))

    def _record(self, text_a: str, text_b: str, label: str, group: str) -> tuple[bytes, bytes]:
        try:
            label.encode()  # Only to fail here, with a line, and not when the summary is saved.
            hash_a, hash_b = _hash(folded(text_a)), _hash(folded(text_b))
            self._hashes += hash_a + hash_b + (_hash("\0" + group) if group else hash_a)
        except UnicodeEncodeError:
            raise UserError(
                f"{self.where(len(self) - 1)}: a cell holds half of a \\u surrogate pair, "
                "as when an emoji is cut in two. Remove it."
            ) from None
        self.labels.append(label)
        return text_a.encode(), text_b.encode()

    def _allow_long_row(self, table: Table, line: int, cells: list[Any]) -> None:
        """Extra cells mean a shifted row, unless only the user's positions define the table."""
        settings = self._source.settings
        if table.has_header or not (settings.text_b_column and settings.label_column):
            table.require_width(line, cells)
        self.long_rows += 1


@dataclasses.dataclass(frozen=True)
class Split:
    """The collected rows that `keep` marks: all of them, unless dev is split off train."""

    rows: Collected
    all_labels: np.ndarray  # In their stored form.
    keep: np.ndarray
    is_split_off: bool = False

    def __len__(self) -> int:
        return int(self.keep.sum())

    @property
    def labels(self) -> np.ndarray:
        return self.all_labels[self.keep]

    @property
    def texts_a(self) -> np.ndarray:
        return self.rows.hashes[0][self.keep]

    @property
    def texts_b(self) -> np.ndarray:
        return self.rows.hashes[1][self.keep]

    @property
    def groups(self) -> np.ndarray:
        return self.rows.hashes[2][self.keep]


def _plain(cell: Any, table: Table, line: int, at: int) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | dict | bytes):
        raise UserError(
            f"{table.origin.at(line)}: expected text or a number in {table.names[at]!r}, but "
            f"found a {type(cell).__name__} value. Give each pair a row of its own, in plain cells."
        )
    return as_text(cell)


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=8).digest()


def write_texts(folder: Path, pairs: Iterator[tuple[bytes, bytes]]) -> None:
    with (
        RaggedWriter(folder / SIDES[0], np.uint8) as writer_a,
        RaggedWriter(folder / SIDES[1], np.uint8) as writer_b,
    ):
        for chunk in chunks(pairs, lambda pair: sum(map(len, pair)), _CHUNK_ROWS, _CHUNK_BYTES):
            for writer, texts in zip((writer_a, writer_b), zip(*chunk, strict=True), strict=True):
                lengths = np.fromiter(map(len, texts), np.int64)
                writer.append(np.frombuffer(b"".join(texts), np.uint8), lengths)


def copy_texts(source: Path, target: Path, keep: np.ndarray) -> None:
    """Copies the rows that `keep` marks. Mapping the texts would count them all as memory."""
    for side in SIDES:
        lengths: np.ndarray = np.diff(
            np.fromfile((source / side).with_suffix(".offsets"), np.int64)
        )
        with (
            (source / side).with_suffix(".values").open("rb") as file,
            RaggedWriter(target / side, np.uint8) as writer,
        ):
            for start in range(0, len(keep), 1024):
                sizes, kept = lengths[start : start + 1024], keep[start : start + 1024]
                values = np.frombuffer(file.read(sizes.sum()), np.uint8)
                writer.append(values[np.repeat(kept, sizes)], sizes[kept])
