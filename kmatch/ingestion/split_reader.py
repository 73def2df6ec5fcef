"""Reading a split's tables in one pass. Texts go to disk, and each unusable row is logged."""

import array
import bisect
import collections
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from kmatch.data.pairs import write_texts
from kmatch.errors import UserError
from kmatch.formats.cells import folded
from kmatch.formats.files import Origin
from kmatch.ingestion.labels import TypedLabels
from kmatch.ingestion.sources import Source
from kmatch.tables.columns import Columns, find_columns
from kmatch.tables.label_words import label_key
from kmatch.tables.rows import read_rows, require_encodable
from kmatch.tables.table import Table
from kmatch.tasks import Ranking

BLANK_LABEL, IGNORED_LABEL = "blank label", "ignored label"

LeftOutLog = Callable[[tuple[Path, int, str]], object]  # Takes a file, a line and a reason.


class UsableRows:
    """The rows of a split that have two texts and a label.

    Memory holds only a few numbers for each row, so a split can be larger than memory.

    Args:
        source: The files, and the settings to read them with.
        split: The key in `source.files` of the files to read.
        scratch: The folder under which the texts are written.
        log: Is called for each row that is left out.
        preferred: Each role's column name in train, which is tried before any other name.
    """

    def __init__(
        self,
        source: Source,
        split: str,
        scratch: Path,
        log: LeftOutLog,
        preferred: Mapping[str, str] | None = None,
    ) -> None:
        self.folder = scratch / split
        self.labels = TypedLabels(self.where)
        self.left_out: collections.Counter[str] = collections.Counter()  # Rows for each reason.
        self.columns: dict[str, str] = {}  # Each role's column name in the first file.
        self.rows_with_extra_cells = 0
        self.origins: list[Origin] = []
        self.starts: list[int] = []  # The index of each file's first row.
        self._source, self._log = source, log
        self._lines = array.array("q")
        self._hashes = bytearray()
        write_texts(self.folder, self._read_files(source.files[split], preferred))
        if not self._lines:
            reasons = ", ".join(f"{reason}: {count:,}" for reason, count in self.left_out.items())
            raise UserError(
                f"{self.origins[0]} has no usable pair ({reasons or 'no rows below the header'}). "
                "Each needs two texts and a label: check the file and the column flags."
            )

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def lines(self) -> np.ndarray:
        """The line of its file on which each row starts, `int64[rows]`."""
        return np.frombuffer(self._lines, np.int64)

    @property
    def hashes(self) -> np.ndarray:
        """The hashes of each row's text_a, text_b and group, `uint64[3, rows]`.

        Texts are hashed without regard to case or spacing. With no group column, the group's hash
        is that of text_a.
        """
        return np.frombuffer(self._hashes, "<u8").reshape(-1, 3).T

    def where(self, row: int) -> str:
        """Returns a row's file and line, for a message."""
        return self.origins[bisect.bisect_right(self.starts, row) - 1].at(self._lines[row])

    def _read_files(
        self, paths: list[Path], preferred: Mapping[str, str] | None
    ) -> Iterator[tuple[str, str]]:
        for path in paths:
            table = self._source.open(path)
            names = preferred or self.columns
            columns = find_columns(table, self._source.settings, preferred=names)
            self.columns = self.columns or columns.named(table)
            self.origins.append(table.origin)
            self.starts.append(len(self))
            yield from self._read_table(table, columns)

    def _read_table(self, table: Table, columns: Columns) -> Iterator[tuple[str, str]]:
        """Records the label, line and hashes of each usable row, and yields its two texts."""
        settings = self._source.settings
        ignored = set(map(label_key, settings.ignore_label))
        needs_group = columns.group is not None and settings.task in (None, Ranking.name)
        # Where only the user's positions define the table, a longer row is not a shifted one.
        by_position = not table.has_header and bool(
            settings.text_b_column and settings.label_column
        )

        def leave_out(line: int, reason: str) -> None:
            self.left_out[reason] += 1
            self._log((table.origin.path, line, reason))

        for row in read_rows(table, columns.in_use, leave_out, allow_extra_cells=by_position):
            self.rows_with_extra_cells += len(row.cells) > len(table.names)
            text_a, text_b, label = row.texts[:3]
            group = "" if columns.group is None else row.texts[3]
            if not (text_a and text_b):
                leave_out(row.line, "blank text")
            elif not label:
                leave_out(row.line, BLANK_LABEL)
            elif ignored and label_key(label) in ignored:
                leave_out(row.line, IGNORED_LABEL)
            elif needs_group and not group:
                leave_out(row.line, "blank group")
            else:
                require_encodable(table, row)
                hash_a, hash_b = _hash(folded(text_a)), _hash(folded(text_b))
                self._hashes += hash_a + hash_b + (_hash("\0" + group) if group else hash_a)
                self._lines.append(row.line)
                self.labels.append(label)
                yield text_a, text_b


@dataclasses.dataclass(frozen=True)
class Split:
    """The usable rows that belong to one split: all of them, unless dev was split off train."""

    rows: UsableRows
    all_labels: np.ndarray  # The encoded label of each of `rows`.
    keep: np.ndarray  # bool[rows]: which of them are in this split.
    is_split_off: bool = False

    def __len__(self) -> int:
        return int(self.keep.sum())

    @property
    def labels(self) -> np.ndarray:
        return self.all_labels[self.keep]

    @property
    def hashes_a(self) -> np.ndarray:
        return self.rows.hashes[0][self.keep]

    @property
    def hashes_b(self) -> np.ndarray:
        return self.rows.hashes[1][self.keep]

    @property
    def group_hashes(self) -> np.ndarray:
        return self.rows.hashes[2][self.keep]


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=8).digest()
