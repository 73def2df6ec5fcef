"""Reads a table with one text in each row, such as queries, candidates or records."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.formats.cells import are_names, as_name, quoted
from kmatch.formats.records import joined, names_in
from kmatch.settings.data import FileSettings
from kmatch.tables import writing
from kmatch.tables.columns import find_text_column
from kmatch.tables.flagged import not_used
from kmatch.tables.in_memory import Records
from kmatch.tables.rows import read_rows
from kmatch.tables.table import EMPTY_ROW, Table, open_table

log = logging.getLogger(__name__)


class TextColumn:
    """Finds and reads the column of texts that `flag`, the value of `--<role>_column`, names.

    Without that `flag` it is the first of the `likely` names in the header, or the only text. With
    `whole_record`, the last resort is every column that describes a row. `origin` is a file, or a
    function that opens a table in memory. Unless `is_logged`, the caller calls `log_columns`.
    """

    def __init__(
        self,
        origin: Path | Callable[[], Table],
        reading: FileSettings,
        role: str,
        flag: str | None,
        likely: Sequence[str] = (),
        whole_record: bool = False,
        is_logged: bool = True,
    ) -> None:
        known_names = [*likely, *filter(None, [flag]), *names_in(flag or "")]
        if isinstance(origin, Path):
            origin = functools.partial(open_table, origin, reading, known_names, may_be_list=True)
        self.open, self._role, self._reported_line = origin, role, 0
        table = self.open()
        self.path, self.names, self.has_header = table.origin.path, table.names, table.has_header
        self.side = find_text_column(table, role, flag, likely, whole_record)
        self.used = [self.names[at] for at in self.side]
        if is_logged:
            self.log_columns()
        if not table.has_header and reading.header == "auto" and are_names(table.sample[0]):
            first = quoted(table.sample[0][self.side[0]])
            log.info(f"The first row, {first}, is read as a text. If it is not, pass `header=yes`.")

    def log_columns(self, **others: int | None) -> None:
        """Says which columns are in use: the text's, and those with `others` roles."""
        found = {role: at for role, at in others.items() if at is not None}
        roles = {self._role: joined(self.used)} | {
            role: self.names[at] for role, at in found.items()
        }
        used = ", ".join(f"{role} = {name}" for role, name in roles.items())
        unused = [n for at, n in enumerate(self.names) if at not in (*self.side, *found.values())]
        log.info(f"Column{'s' * bool(found)}: {used}, in {self.path}{not_used(unused)}")

    def spare_named(self, names: Sequence[str]) -> int | None:
        """Returns the column with the first of `names` that is present and no part of the text."""
        spare = {as_name(name): at for at, name in enumerate(self.names) if at not in self.side}
        return next((spare[name] for name in names if name in spare), None)

    def rows(self) -> Iterator[tuple[str, list[Any]]]:
        """Yields each row's text, which may be blank, and its cells."""
        for row in read_rows(self.open(), [self.side], self._report_skipped, keep_blank=True):
            yield row.texts[0], row.cells

    def texts(self) -> list[str]:
        texts = [text for text, _ in self.rows()]
        if not any(texts):
            raise UserError(f"{self.path} has no text in its column {joined(self.used)!r}.")
        return texts

    def records(self) -> Records:
        return Records(self.used, self.texts())

    def types(self) -> list[Any]:
        return writing.column_types(self.open())

    def _report_skipped(self, line: int, why: str) -> None:
        if why != EMPTY_ROW and line > self._reported_line:  # Not on each reading.
            self._reported_line = line
            log.info(f"{self.path}, line {line}, is left out: {why}.")
