"""Scoring tables of pairs of any size, and writing each row with its prediction."""

import collections
import dataclasses
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kmatch.formats.paths import find_files
from kmatch.progress import chunks, with_progress
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import PredictSettings
from kmatch.tables import writing
from kmatch.tables.columns import UnclearSidesError, find_columns
from kmatch.tables.flagged import not_used
from kmatch.tables.rows import Row, read_rows
from kmatch.tables.table import EMPTY_ROW, UNNAMED, OnSkip, Table, open_table

if TYPE_CHECKING:
    from kmatch.inference.model import Model

ERROR = "error"  # The name of the output's last column, which says why a row has no score.
FILE = "input_file"  # With several inputs, this column says which one a row came from.
_CHUNK_ROWS, _CHUNK_CHARACTERS = 2048, 1 << 22

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Report:
    output: Path
    error_column: str = ERROR
    scored: int = 0
    unscored: int = 0
    first_error: str = ""
    skipped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def __str__(self) -> str:
        lines = [f"Scored {self.scored:,} of {self.scored + self.unscored:,} rows: {self.output}"]
        if self.unscored:
            lines.append(
                f"Warning: the column {self.error_column!r} says why the others have no score. "
                f"The first is {self.first_error}."
            )
        if skipped := [f"{n:,} ({why})" for why, n in self.skipped.items() if why != EMPTY_ROW]:
            lines.append(f"Lines that are not pairs were left out: {', '.join(skipped)}.")
        return "\n".join(lines)


class _Input:
    """One table of pairs. Making one finds its columns, and keeps no file open.

    Attributes:
        keys: Each column's name, and how many earlier columns share it. These align the tables.
        unclear_sides: The error to raise unless the model is symmetric, if there is one.
        description: Which columns hold the texts.
    """

    def __init__(
        self, path: Path, reading: FileSettings, training_columns: Mapping[str, str]
    ) -> None:
        self.path, self._reading, self._known_names = path, reading, list(training_columns.values())
        table = self.open()
        self.keys = [(name, table.names[:at].count(name)) for at, name in enumerate(table.names)]
        self.unclear_sides: UnclearSidesError | None = None
        try:
            columns = find_columns(table, reading, labelled=False, preferred=training_columns)
        except UnclearSidesError as error:  # Only the model can say whether the order matters.
            columns, self.unclear_sides = error.columns, error
        named = columns.named(table)
        self._text_columns, self._text_names = columns.texts, list(named.values())
        used = ", ".join(f"{role} = {name}" for role, name in named.items())
        self.description = used + not_used(columns.unused(table))

    def open(self) -> Table:
        table = open_table(self.path, self._reading, self._known_names)
        if table.has_header or not (self._reading.text_a_column and self._reading.text_b_column):
            return table
        # Only the user's positions define this table, so a longer row is not a shifted one.
        rows = open_table(self.path, self._reading, self._known_names).rows()
        width = max(len(cells) for _, cells in rows)
        return dataclasses.replace(
            table,
            names=[f"{UNNAMED}{at + 1}" for at in range(width)],
            sample=[row + [""] * (width - len(row)) for row in table.sample],
        )

    def rows(self, on_skip: OnSkip) -> Iterator[Row]:
        return read_rows(self.open(), self._text_columns, on_skip, keep_blank=True, keep_bad=True)

    def why_unscorable(self, row: Row) -> str | None:
        if "" in row.texts:
            return f"{self._text_names[row.texts.index('')]} is blank"
        return row.problem


class FilePredictor:
    """Making one checks the paths and the columns, which needs no model. It can `write` once."""

    def __init__(
        self, settings: PredictSettings, reading: FileSettings, training_columns: Mapping[str, str]
    ) -> None:
        paths = find_files(settings.input_file, "input_file")
        self._report = Report(writing.checked_output(settings.output_file, "output_file", paths))
        self._inputs = [_Input(path, reading, training_columns) for path in paths]
        self._keys = list(dict.fromkeys(key for each in self._inputs for key in each.keys))
        self._names_files = len(paths) > 1
        clear = (each.description for each in self._inputs if not each.unclear_sides)
        for description in dict.fromkeys(clear):
            log.info("Columns: %s", description)

    def write(self, model: "Model") -> Report:
        for each in self._inputs:
            if each.unclear_sides and not model.symmetric:
                raise each.unclear_sides
        added = {**({FILE: str} if self._names_files else {}), **model.prediction_types, ERROR: str}
        names = writing.distinct_names([name for name, _ in self._keys], added)
        self._report.error_column = names[-1]
        rows = (row for each in self._inputs for row in self._predicted_rows(each, model))
        writing.write_table(
            self._report.output,
            names,
            with_progress(rows, "Scoring", "rows"),
            types=lambda: [*self._column_types(), *added.values()],
        )
        return self._report

    def _column_types(self) -> list[Any]:
        """Returns the type of each input column. One whose type differs between files is text."""
        seen = collections.defaultdict(set)
        for each in self._inputs:
            for key, kind in zip(each.keys, writing.column_types(each.open()), strict=True):
                seen[key].add(kind)
        return [seen[key].pop() if len(seen[key]) == 1 else str for key in self._keys]

    def _predicted_rows(self, source: _Input, model: "Model") -> Iterator[list[Any]]:
        """Yields each row's cells in the output's columns, then its prediction and its error."""
        report, blanks = self._report, [None] * len(model.prediction_types)
        file = [str(source.path)] if self._names_files else []
        places = [source.keys.index(key) if key in source.keys else None for key in self._keys]
        rows = source.rows(lambda _, reason: report.skipped.update([reason]))
        for chunk in chunks(rows, _count_characters, _CHUNK_ROWS, _CHUNK_CHARACTERS):
            errors = list(map(source.why_unscorable, chunk))
            pairs = [row.texts for row, error in zip(chunk, errors, strict=True) if not error]
            predictions = iter(model.predict(pairs))
            report.scored += len(pairs)
            for row, error in zip(chunk, errors, strict=True):
                if error:
                    report.unscored += 1
                    where = " of ".join([f"line {row.line}", *file])
                    report.first_error = report.first_error or f"{where}: {error:.200}"
                cells = [None if at is None else row.cells[at] for at in places]
                yield [*cells, *file, *(blanks if error else next(predictions).values()), error]


def _count_characters(row: Row) -> int:
    return sum(len(cell) for cell in row.cells if isinstance(cell, str))
