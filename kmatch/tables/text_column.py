"""Reads a table with one text in each row, such as queries, candidates or records."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.formats.cells import are_names, quoted
from kmatch.formats.records import joined, names_in
from kmatch.settings.data import FileSettings
from kmatch.tables import writing
from kmatch.tables.columns import find_text_column
from kmatch.tables.flagged import name_of, not_used
from kmatch.tables.in_memory import Records
from kmatch.tables.rows import read_rows
from kmatch.tables.table import EMPTY_ROW, Table, open_table

log = logging.getLogger(__name__)


class TextColumn:
    """Finds and reads the column of texts that `flag`, the value of `--<role>_column`, names.

    Without that `flag` it is the first of the `likely` names in the header, or the only text. With
    `whole_record`, the last resort is every column that describes a row.
    """

    def __init__(
        self,
        path: Path,
        reading: FileSettings,
        role: str,
        flag: str | None,
        likely: Sequence[str] = (),
        whole_record: bool = False,
    ) -> None:
        self.path, self._reading = path, reading
        self._known_names = [*likely, *filter(None, [flag]), *names_in(flag or "")]
        self._reported_line = 0
        table = self._open()
        self.names = table.names
        self.side = find_text_column(table, role, flag, likely, whole_record)
        self.used = [self.names[at] for at in self.side]
        unused = [name for at, name in enumerate(self.names) if at not in self.side]
        log.info(f"Column: {role} = {name_of(table, self.side)}, in {path}{not_used(unused)}")
        if not table.has_header and reading.header == "auto" and are_names(table.sample[0]):
            first = quoted(table.sample[0][self.side[0]])
            log.info(f"The first row, {first}, is read as a text. If it is not, pass `header=yes`.")

    def rows(self) -> Iterator[tuple[str, list[Any]]]:
        """Yields each row's text, which may be blank, and its cells."""
        for row in read_rows(self._open(), [self.side], self._report_skipped, keep_blank=True):
            yield row.texts[0], row.cells

    def texts(self) -> list[str]:
        texts = [text for text, _ in self.rows()]
        if not any(texts):
            raise UserError(f"{self.path} has no text in its column {joined(self.used)!r}.")
        return texts

    def records(self) -> Records:
        return Records(self.used, self.texts())

    def types(self) -> list[Any]:
        return writing.column_types(self._open())

    def _report_skipped(self, line: int, why: str) -> None:
        if why != EMPTY_ROW and line > self._reported_line:  # Not on each reading.
            self._reported_line = line
            log.info(f"{self.path}, line {line}, is left out: {why}.")

    def _open(self) -> Table:
        return open_table(self.path, self._reading, self._known_names, may_be_list=True)
