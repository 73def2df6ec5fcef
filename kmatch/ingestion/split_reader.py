"""Reads a split's tables in one pass. Texts go to disk, and each unusable row is logged."""

import array
import bisect
import collections
import copy
import dataclasses
import enum
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from kmatch.data.pairs import LabelSchema, write_texts
from kmatch.errors import UserError
from kmatch.formats.cells import folded
from kmatch.formats.files import Origin
from kmatch.ingestion.labels import TypedLabels, implied_schema, wrong_and_right
from kmatch.ingestion.sources import Source
from kmatch.tables.columns import Columns, find_columns
from kmatch.tables.label_words import label_key
from kmatch.tables.rows import read_rows, require_encodable
from kmatch.tables.table import Table
from kmatch.tables.triplets import answers_in
from kmatch.tasks import Ranking

BLANK_LABEL, IGNORED_LABEL = "blank label", "ignored label"
REPEATED, HELD_OUT, ALSO_RIGHT = "repeated pair", "held-out query", "negative that is also right"

LeftOutLog = Callable[[tuple[Path, int, str]], object]  # Takes a file, a line and a reason.


class Layout(enum.StrEnum):
    """Says how a file tells right answers from wrong ones."""

    LABELLED = "labelled pairs"
    TRIPLETS = "triplets"
    MATCHES = "pairs with no labels"

    @classmethod
    def of(cls, columns: Columns) -> "Layout":
        if columns.label is not None:
            return cls.LABELLED
        return cls.TRIPLETS if columns.negatives else cls.MATCHES


class MinedPair(NamedTuple):
    """Holds a pair that mining made, and the row of matching pairs that it was made for."""

    row: int
    text_a: str
    text_b: str
    is_right: bool


class UsableRows:
    """Reads a split's files into rows of two texts and a label. A triplet gives a row an answer.

    Memory holds only a few numbers for each row, so a split can be larger than memory.

    Args:
        source: The files, and the settings to read them with.
        split: The key in `source.files` of the files to read.
        scratch: The folder under which the texts are written.
        log: Is called for each row that is left out.
        preferred: Each role's column name in train, which is tried before any other name.
        schema: The labels of train, for any other split. Triplets take their labels from it.
    """

    def __init__(
        self,
        source: Source,
        split: str,
        scratch: Path,
        log: LeftOutLog,
        preferred: Mapping[str, str] | None = None,
        schema: LabelSchema | None = None,
    ) -> None:
        self.layout = Layout.LABELLED
        self.left_out: collections.Counter[str] = collections.Counter()  # Rows for each reason.
        self.columns: dict[str, str] = {}  # Each role's column name in the first file.
        self.unused_columns: list[str] = []
        self.rows_with_extra_cells = 0
        self.origins: list[Origin] = []
        self.starts: list[int] = []  # The index of each file's first row.
        self._source, self._log, self._schema = source, log, schema
        self._start(scratch / split)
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
        return self._origin_of(row).at(self._lines[row])

    def leave_out(self, row: int, reason: str) -> None:
        """Counts and logs a row that was read, but that will be in no split."""
        self._skip(self._origin_of(row), self._lines[row], reason)

    def distinct_pairs(self) -> np.ndarray:
        """Marks one row for each answer of each query, `bool[rows]`, and logs what is lost.

        An answer that is right on one line and wrong on another counts as right. Triplets repeat
        the right answer as a matter of course, so a repeat is logged only if its line adds nothing.
        """
        is_right = self.labels.rows_with(label_key(self._wrong_and_right()[1]))
        _, answers, groups = self.hashes
        order = np.lexsort((~is_right, answers, groups))  # It is stable, so early lines win.
        is_first = np.r_[True, (np.diff(answers[order]) != 0) | (np.diff(groups[order]) != 0)]
        keep, is_overruled = np.zeros((2, len(self)), bool)
        keep[order] = is_first
        is_overruled[order] = ~is_right[order] & is_right[order[is_first]][is_first.cumsum() - 1]
        for row in np.flatnonzero(is_overruled).tolist():
            self.leave_out(row, ALSO_RIGHT)
        line_starts = np.union1d(np.flatnonzero(np.diff(self.lines)) + 1, self.starts)
        line_starts = line_starts[line_starts < len(self)]
        for row in line_starts[~np.logical_or.reduceat(keep | is_overruled, line_starts)].tolist():
            self.leave_out(row, REPEATED)
        return keep

    def replaced_by(self, pairs: Sequence[MinedPair], folder: Path) -> Self:
        """Returns `pairs`, which are sorted by row, with the files and lines of these rows."""
        mined, labels = copy.copy(self), self._wrong_and_right()
        mined._start(folder)
        mined.starts = np.searchsorted([pair.row for pair in pairs], self.starts).tolist()
        for row, text_a, text_b, is_right in pairs:
            mined._record(self._lines[row], text_a, text_b, labels[is_right])
        write_texts(folder, ((pair.text_a, pair.text_b) for pair in pairs))
        return mined

    def _start(self, folder: Path) -> None:
        self.folder = folder
        self.labels = TypedLabels(self.where)
        self._lines = array.array("q")
        self._hashes = bytearray()

    def _record(self, line: int, text_a: str, text_b: str, label: str, group: str = "") -> None:
        hash_a, hash_b = _hash(folded(text_a)), _hash(folded(text_b))
        self._hashes += hash_a + hash_b + (_hash("\0" + group) if group else hash_a)
        self._lines.append(line)
        self.labels.append(label)

    def _origin_of(self, row: int) -> Origin:
        return self.origins[bisect.bisect_right(self.starts, row) - 1]

    def _skip(self, origin: Origin, line: int, reason: str) -> None:
        self.left_out[reason] += 1
        self._log((origin.path, line, reason))

    def _wrong_and_right(self) -> tuple[str, str]:
        settings = self._source.settings
        schema = self._schema or implied_schema(settings.task, settings.positive_label)
        return wrong_and_right(schema, str(self.origins[0]))

    def _read_files(
        self, paths: list[Path], preferred: Mapping[str, str] | None
    ) -> Iterator[tuple[str, str]]:
        for path in paths:
            table = self._source.open(path)
            names = preferred or self.columns
            columns = find_columns(table, self._source.settings, preferred=names)
            if self.origins and Layout.of(columns) != self.layout:
                raise UserError(
                    f"{table.origin} holds {Layout.of(columns)}, but {self.origins[0]} holds "
                    f"{self.layout}. Give all the files of a split the same columns."
                )
            self.layout = Layout.of(columns)
            self.columns = self.columns or columns.named(table)
            self.unused_columns = list(dict.fromkeys(self.unused_columns + columns.unused(table)))
            self.origins.append(table.origin)
            self.starts.append(len(self))
            read = self._read_labelled if self.layout == Layout.LABELLED else self._read_answers
            yield from read(table, columns)

    def _read_answers(self, table: Table, columns: Columns) -> Iterator[tuple[str, str]]:
        """Records and yields a pair for each answer in a table of triplets or of matching pairs."""
        wrong, right = self._wrong_and_right()
        leave_out = functools.partial(self._skip, table.origin)
        keys = [at for at in (columns.texts[0], columns.group) if at is not None]
        for row in read_rows(table, keys, leave_out):
            query, *group = row.texts
            positives = answers_in(table, row, [columns.texts[1]])
            negatives = answers_in(table, row, columns.negatives)
            require_encodable(table, row._replace(texts=[*row.texts, *positives, *negatives]))
            if not (query and positives):
                leave_out(row.line, "blank text")
            elif not all(group):
                leave_out(row.line, "blank group")
            else:
                for label, answers in ((right, positives), (wrong, negatives)):
                    for answer in answers:
                        self._record(row.line, query, answer, label, *group)
                        yield query, answer

    def _read_labelled(self, table: Table, columns: Columns) -> Iterator[tuple[str, str]]:
        """Records the label, line and hashes of each usable row, and yields its two texts."""
        settings = self._source.settings
        ignored = set(map(label_key, settings.ignore_label))
        needs_group = columns.group is not None and settings.task in (None, Ranking.name)
        # Where only the user's positions define the table, a longer row is not a shifted one.
        by_position = not table.has_header and bool(
            settings.text_b_column and settings.label_column
        )

        leave_out = functools.partial(self._skip, table.origin)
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
                self._record(row.line, text_a, text_b, label, group)
                yield text_a, text_b


@dataclasses.dataclass(frozen=True)
class Split:
    """Selects the rows of one split. Train and dev share `rows` if dev was split off train."""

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
