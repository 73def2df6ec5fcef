"""Reads the mine stage's tables of matching pairs, which have two texts and no label."""

import collections
import dataclasses
from pathlib import Path

from kmatch.errors import UserError
from kmatch.formats.cells import as_text
from kmatch.settings.data import FileSettings
from kmatch.tables import column_names as known
from kmatch.tables.clues import Cells, are_sentences
from kmatch.tables.columns import Columns, find_columns
from kmatch.tables.label_column import looks_like_label
from kmatch.tables.rows import read_rows, require_encodable
from kmatch.tables.table import EMPTY_ROW, Table, open_table
from kmatch.tables.triplets import negative_columns

Match = tuple[str, str]  # A question and a right answer.

_TELLING_LENGTH = 48  # Enough of a cell to tell a label from a sentence.


@dataclasses.dataclass
class MatchReader:
    """Reads files with one set of flags, trying the first file's column names on the others."""

    settings: FileSettings
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    unused_columns: list[str] = dataclasses.field(default_factory=list)
    left_out: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def matches(self, paths: list[Path]) -> set[Match]:
        """Returns the distinct pairs in the files. Refuses a file that also holds non-matches."""
        found: set[Match] = set()
        for path in paths:
            table, found_columns = self._open(path)
            text_columns = found_columns.positions
            columns: list[list[str]] = [[] for _ in table.names]
            for row in read_rows(table, found_columns.texts, self._count_skipped):
                require_encodable(table, row)
                question, answer = row.texts
                if not (question and answer):
                    self.left_out["blank text"] += 1
                    continue
                if (question, answer) in found:
                    self.left_out["repeated pair"] += 1
                found.add((question, answer))
                for at, text in enumerate(map(as_text, row.cells)):
                    columns[at].append(text if at in text_columns else text[:_TELLING_LENGTH])
            _require_only_matches(table, found_columns, columns)
        if not found:
            raise UserError(
                f"{paths[0]} has no row with two texts. Check the file and the column flags."
            )
        return found

    def queries(self, paths: list[Path]) -> set[str]:
        """Returns the distinct text_a in the files, ignoring other columns such as a label."""
        found = set()
        for path in paths:
            table, columns = self._open(path)
            for row in read_rows(table, columns.texts[:1], allow_extra_cells=True):
                require_encodable(table, row)
                found.update(row.texts)
        return found - {""}

    def _open(self, path: Path) -> tuple[Table, Columns]:
        table = open_table(path, self.settings, self.columns.values())
        columns = find_columns(table, self.settings, labelled=False, preferred=self.columns)
        if not self.columns:
            self.columns, self.unused_columns = columns.named(table), columns.unused(table)
        return table, columns

    def _count_skipped(self, _line: int, reason: str) -> None:
        if reason != EMPTY_ROW:
            self.left_out[reason] += 1


def _require_only_matches(table: Table, found: Columns, columns: list[list[str]]) -> None:
    """Stops at a label or a third text. Wrong answers would be learnt as right, or be lost."""
    for at in negative_columns(table, taken=()):
        if any(columns[at]):
            raise UserError(
                f"{table.origin} holds triplets: {table.names[at]!r} already has wrong answers. "
                "Train on the file as it is, or remove that column."
            )
    texts: list[Cells] = [columns[found.text_a], columns[found.text_b]]
    spare = [at for at, cells in enumerate(columns) if at not in found.positions and any(cells)]
    is_only_spare = sum(not known.is_id(table.names[at]) for at in spare) == 1
    for at in spare:
        name = table.names[at]
        if not table.has_header and are_sentences(columns[at]):
            raise UserError(
                f"{table.origin}: column {at + 1} holds a third text, as triplets do, but mine "
                "reads two. If it has wrong answers, add the header anchor, positive, negative "
                "and train on that. If not, add a header or remove the column."
            )
        if looks_like_label(name, columns[at], texts, is_only_spare):
            raise UserError(
                f"{table.origin}: {name!r} looks like a label, but mine takes every row as a "
                "match. Train on the file as it is, pass it as `held_out_file`, or keep only its "
                "matching rows and remove that column."
            )
