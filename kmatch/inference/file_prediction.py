"""Scoring a table of pairs of any size, and writing each row with its prediction."""

import collections
import dataclasses
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from kmatch.formats.cells import as_text
from kmatch.formats.paths import find_one_file
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import (
    PredictSettings,
)
from kmatch.tables import writing
from kmatch.tables.columns import UnclearSidesError, find_columns
from kmatch.tables.table import EMPTY_ROW, UNNAMED, Table, open_table

if TYPE_CHECKING:
    from kmatch.inference.model import Model
if TYPE_CHECKING:
    from kmatch.inference.model import Model

log = logging.getLogger(__name__)

ERROR = "error"

_CHUNK_ROWS = 2048

_CHUNK_CHARACTERS = 1 << 22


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
        self._text_columns = (columns.text_a, columns.text_b)
        named = columns.named(self._table).items()
        if not self._unclear_sides:
            log.info("Columns: %s", ", ".join(f"{role} = {name}" for role, name in named))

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
        report, width = self._report, len(self._table.names)
        blanks = [None] * len(model.prediction_types)
        for chunk in self._chunks():
            errors = [self._why_unscorable(cells) for _, cells in chunk]
            pairs = [
                [as_text(cells[at]) for at in self._text_columns]
                for (_, cells), error in zip(chunk, errors, strict=True)
                if not error
            ]
            predictions = iter(model.predict(pairs))
            report.scored += len(pairs)
            for (line, cells), error in zip(chunk, errors, strict=True):
                if error:
                    report.unscored += 1
                    report.first_error = report.first_error or f"line {line}: {error:.200}"
                yield [*cells[:width], *(blanks if error else next(predictions).values()), error]

    def _chunks(self) -> Iterator[list[tuple[int, list[Any]]]]:
        rows = self._table.rows(lambda _, why: self._report.skipped.update([why]), keep_blank=True)
        chunk, size = [], 0
        for line, cells in tqdm(rows, "Scoring", unit=" rows", leave=False, disable=None, delay=2):
            chunk.append((line, cells))
            size += sum(len(cell) for cell in cells if isinstance(cell, str))
            if len(chunk) == _CHUNK_ROWS or size > _CHUNK_CHARACTERS:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk

    def _why_unscorable(self, cells: list[Any]) -> str | None:
        names = self._table.names
        if extra := cells[len(names) :]:
            return f"expected {len(names)} cells but found {len(cells)}, ending in {extra}"
        for at in self._text_columns:
            if isinstance(cells[at], list | dict | bytes):
                return f"{names[at]} holds a {type(cells[at]).__name__} value, not text"
            if not as_text(cells[at]):
                return f"{names[at]} is blank"
        return None
