"""Reading tables of matching pairs, which have two texts a row and no label."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kmatch.data import column_names as known
from kmatch.data.cells import as_name, as_text
from kmatch.data.columns import find_columns
from kmatch.data.files import MAX_CELL_LENGTH, cell_too_long
from kmatch.data.table import EMPTY_ROW, UNNAMED, Table, open_table
from kmatch.errors import UserError
from kmatch.settings.data import FileSettings

Match = tuple[str, str]  # A question and a right answer.

_MOST_GRADES = 5
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclasses.dataclass
class MatchReader:
    """Reads files with one set of flags, trying the first file's column names on the others."""

    settings: FileSettings
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    left_out: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def matches(self, paths: list[Path]) -> set[Match]:
        found: set[Match] = set()
        for path in paths:
            table, text_columns = self._open(path)
            labels: dict[int, set[str]] = {at: set() for at in _may_be_labels(table, text_columns)}
            for line, cells in self._rows(table):
                question, answer = (_text(cells[at], table, line) for at in text_columns)
                if not (question and answer):
                    self.left_out["blank text"] += 1
                elif (question, answer) in found:
                    self.left_out["repeated pair"] += 1
                else:
                    found.add((question, answer))
                for at, values in labels.items():
                    values.add(as_text(cells[at]))
            _require_no_labels(table, labels)
        if not found:
            raise UserError(
                f"{paths[0]} has no row with two texts. Check the file and the column flags."
            )
        return found

    def queries(self, paths: list[Path]) -> set[str]:
        """Any other column, such as a label, is ignored."""
        found = set()
        for path in paths:
            table, (at, _) = self._open(path)
            found |= {_text(cells[at], table, line) for line, cells in table.rows()}
        return found - {""}

    def _open(self, path: Path) -> tuple[Table, tuple[int, int]]:
        table = open_table(path, self.settings, self.columns.values())
        columns = find_columns(table, self.settings, labelled=False, preferred=self.columns)
        self.columns = self.columns or columns.named(table)
        return table, (columns.text_a, columns.text_b)

    def _rows(self, table: Table) -> Iterator[tuple[int, list[Any]]]:
        for line, cells in table.rows(lambda _, why: self.left_out.update({why} - {EMPTY_ROW})):
            table.require_width(line, cells)
            yield line, cells


def _text(cell: Any, table: Table, line: int) -> str:
    text = as_text(cell)
    if len(text) > MAX_CELL_LENGTH:
        raise cell_too_long(table.path, line)
    if isinstance(cell, list | dict | bytes):
        raise UserError(
            f"{table.path}, line {line}: expected a text but found a {type(cell).__name__} value. "
            "Give each pair a row of its own."
        )
    if _SURROGATE.search(text):
        raise UserError(f"{table.path}, line {line}: remove the half of a \\u surrogate pair.")
    return text


def _may_be_labels(table: Table, text_columns: tuple[int, int]) -> Iterator[int]:
    for at, name in enumerate(table.names):
        is_suspect = as_name(name) in known.LABELS + known.OTHER_LABELS or name.startswith(UNNAMED)
        if is_suspect and at not in text_columns:
            yield at


def _require_no_labels(table: Table, columns: dict[int, set[str]]) -> None:
    """Or the pairs that are labelled wrong would be learnt as right."""
    for at, values in columns.items():
        name, count = table.names[at], len(values - {""})
        if count > 1 and (count <= _MOST_GRADES or as_name(name) in known.LABELS):
            raise UserError(
                f"{table.path}: {name!r} looks like a label, but mine takes every row as a match. "
                "Train on the file as it is, pass it as --held_out_file, or keep only its "
                "matching rows and remove that column."
            )
