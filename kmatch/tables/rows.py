"""Turning a table's rows into checked texts. Every stage reads its rows through this module.

It holds the rules on what a row and a cell may contain. What becomes of a bad row, or of a blank
text, is each stage's own decision.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kmatch.errors import UserError
from kmatch.formats.cells import as_text
from kmatch.formats.files import MAX_CELL_LENGTH
from kmatch.tables.table import OnSkip, Table


class Row(NamedTuple):
    """One row of data, with the texts of the columns that were asked for."""

    line: int  # The line of the file on which the row starts.
    cells: list[Any]  # All the row's cells, with the types that the format gave them.
    texts: list[str]  # Stripped of outer spaces, and possibly blank. Empty if there is a problem.
    problem: str | None = None  # Why the row cannot be read.


class _BadRowError(Exception):
    """A row cannot be read. The arguments are the problem and its remedy."""


def read_rows(
    table: Table,
    columns: Sequence[int],
    on_skip: OnSkip | None = None,
    *,
    keep_blank: bool = False,
    keep_bad: bool = False,
    allow_extra_cells: bool = False,
) -> Iterator[Row]:
    """Yields each row of data, with one text for each of `columns`.

    Args:
        table: The table, which this uses up.
        columns: The positions of the columns to read, from 0.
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
            row = Row(line, cells, [_text_of(table, cells, column) for column in columns])
        except _BadRowError as error:
            problem, remedy = error.args
            if not keep_bad:
                raise UserError(f"{table.origin.at(line)}: {problem:.200}. {remedy}") from None
            row = Row(line, cells, [], problem)
        yield row


def require_encodable(table: Table, row: Row) -> None:
    """Refuses a row whose texts cannot be stored as UTF-8. Only JSON and XLSX can spell one."""
    try:
        "".join(row.texts).encode()
    except UnicodeEncodeError:
        raise UserError(
            f"{table.origin.at(row.line)}: a cell holds half of a \\u surrogate pair, "
            "as when an emoji is cut in two. Remove it."
        ) from None


def _text_of(table: Table, cells: list[Any], column: int) -> str:
    """Returns a row's text in one column. This is the only place where cells become a text."""
    cell = cells[column]
    if isinstance(cell, (list, dict, bytes)):
        raise _BadRowError(
            f"{table.names[column]} holds a {type(cell).__name__} value, not text",
            "Give each text a row of its own, or choose another column.",
        )
    if len(text := as_text(cell)) > MAX_CELL_LENGTH:
        raise _BadRowError(
            f"{table.names[column]} is over the limit of {MAX_CELL_LENGTH:,} characters",
            "Shorten it.",
        )
    return text
