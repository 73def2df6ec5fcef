"""A table with one text a row: queries, candidates, or texts to find duplicates among."""

import dataclasses
import itertools
import logging
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kmatch.data import writing
from kmatch.data.cells import as_name, as_text
from kmatch.data.columns import find_text_column
from kmatch.data.files import MAX_CELL_LENGTH, Record, cell_too_long, format_of, open_text
from kmatch.data.formats import Grid, read_grid
from kmatch.data.sources import find_files
from kmatch.data.table import EMPTY_ROW, SAMPLE_ROWS, Table, open_table
from kmatch.errors import UserError
from kmatch.settings.data import FileSettings

log = logging.getLogger(__name__)


def find_one_file(pattern: str, flag: str) -> Path:
    path, *others = find_files(pattern, flag)
    if others:
        raise UserError(f"--{flag} matches {len(others) + 1} files. Pass one at a time.")
    return path


class TextColumn:
    """Making one finds the column, which `--<role>_column` may name. Rows count from 0.

    Without that `flag` it is the first of the `likely` names in the header, or the only text.
    """

    def __init__(
        self,
        path: Path,
        reading: FileSettings,
        role: str,
        flag: str | None,
        likely: Sequence[str] = (),
    ) -> None:
        self.path, self._reading = path, reading
        self._known_names = [*likely, *filter(None, [flag])]
        self._reported_line = 0
        table = self._open()
        self.names = table.names
        self._at = find_text_column(table, role, flag, likely)
        log.info(f"Column: {role} = {self.names[self._at]}, in {path}")

    def rows(self) -> Iterator[tuple[str, list[Any]]]:
        """Each row's text, which may be blank, and its cells."""
        table, name = self._open(), self.names[self._at]
        for line, cells in table.rows(self._report_skipped, keep_blank=True):
            table.require_width(line, cells)
            if isinstance(cell := cells[self._at], list | dict | bytes):
                raise UserError(
                    f"{self.path}, line {line}: {name} holds a {type(cell).__name__} value, not "
                    "text. Mend the row, or choose another column."
                )
            yield as_text(cell), cells

    def texts(self) -> list[str]:
        texts = [text for text, _ in self.rows()]
        if not any(texts):
            raise UserError(f"{self.path} has no text in its column {self.names[self._at]!r}.")
        return texts

    def types(self) -> list[Any]:
        return writing.column_types(self._open())

    def _report_skipped(self, line: int, why: str) -> None:
        if why != EMPTY_ROW and line > self._reported_line:  # Not on each reading.
            self._reported_line = line
            log.info(f"{self.path}, line {line}, is left out: {why}.")

    def _open(self) -> Table:
        path, reading = self.path, self._reading
        first = _first_of_list(path, reading.encoding)
        if first is None:
            return open_table(path, reading, self._known_names, _read_grid(path, reading))
        if reading.header == "auto" and as_name(first) not in map(as_name, self._known_names):
            reading = dataclasses.replace(reading, header="no")  # However short its first text.
        return open_table(path, reading, self._known_names, Grid(_lines(path, reading.encoding)))


def _first_of_list(path: Path, encoding: str) -> str | None:
    """The first line of a `.txt` file that has a text a line. None for any other file."""
    if format_of(path) != ".txt":
        return None
    _, [first] = next(_lines(path, encoding), (1, [""]))
    return None if first.startswith('{"') or {"\t", "\0"}.intersection(first) else first


def _read_grid(path: Path, reading: FileSettings) -> Grid:
    """Where a CSV has one column, a comma or a semicolon in a text does not make a second."""
    grid = read_grid(path, reading)
    if format_of(path) != ".csv":
        return grid
    head = list(itertools.islice(grid.records, SAMPLE_ROWS))
    records: Iterator[Record] = itertools.chain(head, grid.records)
    if statistics.multimode(len(cells) for _, cells in head if any(cells))[:1] == [1]:
        lines = _lines(path, reading.encoding)
        records = (
            (line, cells) if len(cells) < 2 else next(row for row in lines if row[0] == line)
            for line, cells in records
        )
    return dataclasses.replace(grid, records=records)


def _lines(path: Path, encoding: str) -> Iterator[Record]:
    with open_text(path, encoding) as file:
        for line, text in enumerate(file, 1):
            if len(text) > MAX_CELL_LENGTH:
                raise cell_too_long(path, line)
            yield line, [text.rstrip("\r\n")]
