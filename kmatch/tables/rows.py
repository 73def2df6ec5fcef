"""Turns a table's rows into checked texts. Every stage reads its rows through this module.

It holds the rules on what a row and a cell may contain. What becomes of a bad row, or of a blank
text, is each stage's own decision.
"""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kmatch.errors import UserError
from kmatch.formats.cells import as_text
from kmatch.formats.files import MAX_CELL_LENGTH
from kmatch.formats.records import joined
from kmatch.tables.flagged import Side
from kmatch.tables.table import OnSkip, Table

_PRINTED_LIST = re.compile(r"""\[\s*(['"].*['"]\s*)?\]""", re.DOTALL)


class Row(NamedTuple):
    """Holds one row of data, with the texts of the columns that were asked for."""

    line: int  # The line of the file on which the row starts.
    cells: list[Any]  # All the row's cells, with the types that the format gave them.
    texts: list[str]  # Stripped of outer spaces, and possibly blank. Empty if there is a problem.
    problem: str | None = None  # Why the row cannot be read.


class _BadRowError(Exception):
    """A row cannot be read. The arguments are the problem and its remedy."""

    def at(self, table: Table, line: int) -> UserError:
        """Returns the error for the user, which names the file and the line."""
        problem, remedy = self.args
        return UserError(f"{table.origin.at(line)}: {problem:.200}. {remedy}")


def read_rows(
    table: Table,
    columns: Sequence[int | Side],
    on_skip: OnSkip | None = None,
    *,
    keep_blank: bool = False,
    keep_bad: bool = False,
    allow_extra_cells: bool = False,
) -> Iterator[Row]:
    """Yields each row of data, with one text for each of `columns`.

    Args:
        table: The table, which this uses up.
        columns: The positions of the columns to read, from 0. Several in a tuple are one record.
        on_skip: Is called with the line and the reason of each line that is not data.
        keep_blank: Whether a row of blank cells counts as data.
        keep_bad: Whether to yield a bad row with its `problem`, instead of raising.
        allow_extra_cells: Whether a row may be wider than the table. Extra cells usually mean
            that an unquoted separator has shifted the others.

    Raises:
        UserError: A row is too wide, or one of its texts is too long or is a list, a dict or
            bytes. A workbook's uncomputed formula raises even with `keep_bad`, since the remedy
            is to save the whole workbook again.
    """
    width = len(table.names)
    for line, cells in table.rows(on_skip, keep_blank):
        try:
            if len(cells) > width and not allow_extra_cells:
                raise _BadRowError(
                    f"expected {width} cells but found {len(cells)}, ending in {cells[width:]}",
                    "Put quotes around a text that holds the separator.",
                )
            row = Row(line, cells, [_side_of(cells, table.names, at) for at in columns])
        except _BadRowError as error:
            if not keep_bad:
                raise error.at(table, line) from None
            row = Row(line, cells, [], error.args[0])
        yield row


def listed_texts(table: Table, row: Row, column: int | Side) -> list[str]:
    """Returns the texts of a cell that holds one text or a list, which a CSV spells as JSON."""
    try:
        if isinstance(column, tuple):
            return [_side_of(row.cells, table.names, column)]
        cell, name = row.cells[column], table.names[column]
        if isinstance(cell, str) and _PRINTED_LIST.fullmatch(cell.strip()):
            with contextlib.suppress(ValueError, RecursionError):
                cell = json.loads(cell)
            if isinstance(cell, str):
                raise _BadRowError(
                    f"{name} holds a list that is not JSON",
                    "Save the table as JSON Lines or Parquet, which keep lists.",
                )
        return [_text_of(item, name) for item in (cell if isinstance(cell, list) else [cell])]
    except _BadRowError as error:
        raise error.at(table, row.line) from None


def require_encodable(table: Table, row: Row) -> None:
    """Refuses a row whose texts cannot be stored as UTF-8. Only JSON and XLSX can spell one."""
    try:
        "".join(row.texts).encode()
    except UnicodeEncodeError:
        raise UserError(
            f"{table.origin.at(row.line)}: a cell holds half of a \\u surrogate pair, "
            "as when an emoji is cut in two. Remove it."
        ) from None


def _side_of(cells: list[Any], names: list[str], side: int | Side) -> str:
    if isinstance(side, int):
        return _text_of(cells[side], names[side])
    return joined(_text_of(cells[at], names[at]) for at in side)


def _text_of(cell: Any, name: str) -> str:
    """Returns a cell of the column `name` as text. No other function turns a cell into a text."""
    if isinstance(cell, (list, dict, bytes)):
        raise _BadRowError(
            f"{name} holds a {type(cell).__name__} value, not text",
            "Give each text a row of its own, or choose another column.",
        )
    if len(text := as_text(cell)) > MAX_CELL_LENGTH:
        raise _BadRowError(
            f"{name} is over the limit of {MAX_CELL_LENGTH:,} characters",
            "Shorten it.",
        )
    return text
