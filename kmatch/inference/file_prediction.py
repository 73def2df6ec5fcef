"""Scoring a table of pairs of any size, and writing each row with its prediction."""

import collections
import dataclasses
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kmatch.formats.paths import find_one_file
from kmatch.progress import chunks, with_progress
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import PredictSettings
from kmatch.tables import writing
from kmatch.tables.columns import UnclearSidesError, find_columns
from kmatch.tables.flagged import not_used
from kmatch.tables.rows import Row, read_rows
from kmatch.tables.table import EMPTY_ROW, UNNAMED, Table, open_table

if TYPE_CHECKING:
    from kmatch.inference.model import Model

ERROR = "error"  # The name of the output's last column, which says why a row has no score.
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


class FilePredictor:
    """Making one checks the paths and the columns, which needs no model. It can `write` once."""

    def __init__(
        self, settings: PredictSettings, reading: FileSettings, training_columns: Mapping[str, str]
    ) -> None:
        self._input = find_one_file(settings.input_file, "input_file")
        output = writing.checked_output(settings.output_file, "output_file", [self._input])
        self._reading, self._known_names = reading, list(training_columns.values())
        self._report = Report(output)
        self._table = self._open()
        self._unclear_sides: UnclearSidesError | None = None
        try:
            columns = find_columns(self._table, reading, labelled=False, preferred=training_columns)
        except UnclearSidesError as error:  # Only the model can say whether the order matters.
            columns, self._unclear_sides = error.columns, error
        self._text_columns, self._names = columns.texts, list(columns.named(self._table).values())
        named = columns.named(self._table).items()
        if not self._unclear_sides:
            used = ", ".join(f"{role} = {name}" for role, name in named)
            log.info("Columns: %s%s", used, not_used(columns.unused(self._table)))

    def write(self, model: "Model") -> Report:
        if self._unclear_sides and not model.symmetric:
            raise self._unclear_sides
        added = {**model.prediction_types, ERROR: str}
        names = writing.distinct_names(self._table.names, added)
        self._report.error_column = names[-1]
        writing.write_table(
            self._report.output,
            names,
            self._predicted_rows(model),
            types=lambda: [*writing.column_types(self._open()), *added.values()],
        )
        return self._report

    def _open(self) -> Table:
        table = open_table(self._input, self._reading, self._known_names)
        if table.has_header or not (self._reading.text_a_column and self._reading.text_b_column):
            return table
        # Only the user's positions define this table, so a longer row is not a shifted one.
        rows = open_table(self._input, self._reading, self._known_names).rows()
        width = max(len(cells) for _, cells in rows)
        return dataclasses.replace(
            table,
            names=[f"{UNNAMED}{at + 1}" for at in range(width)],
            sample=[row + [""] * (width - len(row)) for row in table.sample],
        )

    def _predicted_rows(self, model: "Model") -> Iterator[list[Any]]:
        """Yields each input row's cells, followed by its prediction and its error."""
        report, width = self._report, len(self._table.names)
        blanks = [None] * len(model.prediction_types)
        rows = read_rows(
            self._table,
            self._text_columns,
            lambda _, reason: report.skipped.update([reason]),
            keep_blank=True,
            keep_bad=True,
        )
        shown = with_progress(rows, "Scoring", "rows")
        for chunk in chunks(shown, _count_characters, _CHUNK_ROWS, _CHUNK_CHARACTERS):
            errors = list(map(self._why_unscorable, chunk))
            pairs = [row.texts for row, error in zip(chunk, errors, strict=True) if not error]
            predictions = iter(model.predict(pairs))
            report.scored += len(pairs)
            for row, error in zip(chunk, errors, strict=True):
                if error:
                    report.unscored += 1
                    report.first_error = report.first_error or f"line {row.line}: {error:.200}"
                prediction = blanks if error else next(predictions).values()
                yield [*row.cells[:width], *prediction, error]

    def _why_unscorable(self, row: Row) -> str | None:
        if "" in row.texts:
            return f"{self._names[row.texts.index('')]} is blank"
        return row.problem


def _count_characters(row: Row) -> int:
    return sum(len(cell) for cell in row.cells if isinstance(cell, str))
