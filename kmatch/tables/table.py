"""Finds where the table in a file starts, and whether it has a header."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.formats.cells import are_classes, are_names, are_numbers, as_name, preview, quoted
from kmatch.formats.files import MAX_COLUMNS, Origin, Record, format_of
from kmatch.formats.grid import Grid, read_grid
from kmatch.settings.data import FileSettings
from kmatch.tables import column_names as known
from kmatch.tables.headings import HEADINGS, is_heading

ROLES = ("text_a", "text_b", "label", "group")
SAMPLE_ROWS = 500
_SAMPLE_SIZE = 4_000_000  # In characters and cells, which ends a sample of huge rows early.
UNNAMED = "column_"
EMPTY_ROW, ABOVE_TABLE, REPEATED_HEADER = "empty row", "above the table", "repeated header"

OnSkip = Callable[[int, str], object]  # Takes the number of a skipped line, and the reason.


@dataclasses.dataclass(frozen=True)
class Table:
    """Holds a table's column names, a sample, and a stream of rows that can be read once."""

    origin: Origin
    names: list[str]  # `column_1` and so on where the file gives none.
    has_header: bool
    sample: list[list[str]]  # The first rows of data, as text.
    records: Iterator[Record]  # Every row but the header.
    first_line: int = 0

    def rows(self, on_skip: OnSkip | None = None, keep_blank: bool = False) -> Iterator[Record]:
        """Yields each row of data, and calls `on_skip` with the line and reason of any other row.

        A row has a cell for each column. It has more only if the extra ones are not all blank.
        With `keep_blank` a row of blank cells is data, though an empty line still is not.
        """
        width, skip = len(self.names), on_skip or (lambda *_: None)
        header = {at: name for at, name in enumerate(self.names) if not name.startswith(UNNAMED)}
        last_name = self.names[max(header, default=0)]
        for line, cells in self.records:
            is_empty_line = len(cells) < min(width, 2)
            if not any(map(preview, cells)) and (is_empty_line or not keep_blank):
                skip(line, EMPTY_ROW)
            elif line < self.first_line:
                skip(line, ABOVE_TABLE)
            elif header and last_name in cells and _repeats(header, cells):
                skip(line, REPEATED_HEADER)
            elif len(cells) == width or any(map(preview, cells[width:])):
                yield line, cells
            else:
                yield line, cells[:width] + [""] * (width - len(cells))


def _repeats(header: dict[int, str], cells: list[Any]) -> bool:
    """Returns whether a row repeats the header, as happens where two files were concatenated.

    Names are compared by `as_name`, which ignores the second file's byte-order mark.
    """
    names = dict(enumerate(as_name(preview(cell)) for cell in cells))
    return all(names.get(at) == as_name(name) for at, name in header.items())


def open_table(
    path: Path, settings: FileSettings, run_columns: Iterable[str] = (), may_be_list: bool = False
) -> Table:
    """Opens a file as a `Table`, skipping title rows and working out whether it has a header.

    Args:
        path: The file.
        settings: How to read it.
        run_columns: Names that the header is likely to have, such as those a run was trained on.
        may_be_list: Whether one text a row is wanted, so that a single column is a valid table.
    """
    flags = filter(None, (getattr(settings, f"{role}_column") for role in ROLES))
    named = [part for flag in flags for part in (flag, *records.names_in(flag))]
    named += [part for name in run_columns for part in (name, *records.names_of(name))]
    given = frozenset(as_name(name) for name in named if not name.isdecimal())
    expected = given | known.ALL | (HEADINGS if may_be_list else frozenset())
    grid = read_grid(path, settings, expected, may_be_list)
    origin = Origin(path)
    if grid.names is not None:
        return named_table(origin, grid)

    head, filled = _read_head(origin, grid.records)
    rows = [texts for _, texts in filled]
    is_list = may_be_list and len({at for row in rows for at, text in enumerate(row) if text}) == 1
    is_plain_list = is_list and format_of(path) == ".txt"
    if is_list:
        start = 0 if is_plain_list else _count_list_titles(filled, expected, settings.header)
    else:
        start = _count_title_rows(rows, expected, settings.header)
    first_line, first, below = filled[start][0], rows[start], rows[start + 1 :]
    if settings.header != "auto":
        has_header: bool | None = settings.header == "yes"
    elif is_plain_list:
        has_header = as_name("".join(first)) in given
    elif is_list:
        has_header = is_heading("".join(first), list(map("".join, below)), expected)
    else:
        has_header = _is_header(first, below, expected)
    if has_header is None:
        raise UserError(
            f"{path}, line {first_line}: cannot tell whether this row is a header or data: "
            f"{', '.join(map(quoted, first[:8]))}. Pass `header=yes` or `header=no`."
        )
    if has_header:
        head = [record for record in head if record[0] != first_line]
    width = len(first) if has_header else statistics.mode(map(len, rows[start:]))
    names = [(has_header and first[at]) or f"{UNNAMED}{at + 1}" for at in range(width)]
    sample = [(row + [""] * width)[:width] for row in rows[start + has_header :]]
    return Table(origin, names, has_header, sample, itertools.chain(head, grid.records), first_line)


def named_table(origin: Origin, grid: Grid) -> Table:
    """Returns the table of a format that names its columns itself, as JSON and Parquet do."""
    head, filled = _read_head(origin, grid.records)
    sample = [texts for _, texts in filled]
    return Table(origin, grid.names or [], True, sample, itertools.chain(head, grid.records))


def _read_head(origin: Origin, records: Iterator[Record]) -> tuple[list[Record], list[Record]]:
    """Returns the first records, and those of them that are not blank with their cells as text."""
    head: list[Record] = []
    filled: list[Record] = []
    size = 0
    for line, cells in records:
        if len(cells) > MAX_COLUMNS:
            raise UserError(
                f"{origin.at(line)}: the row is over the limit of {MAX_COLUMNS:,} columns. "
                "Keep only the columns that you need."
            )
        head.append((line, cells))
        if any(texts := [preview(cell) for cell in cells]):
            filled.append((line, texts))
        size += 1 + len(texts) + sum(map(len, texts))
        if len(filled) == SAMPLE_ROWS or (size > _SAMPLE_SIZE and len(filled) > 1):
            break
    if not filled:
        raise UserError(f"{origin} is empty: expected rows of text.")
    return head, filled


def _count_list_titles(filled: list[Record], expected: frozenset[str], header: str) -> int:
    """Counts the titles above a list's heading. A gap or a leading `#` tells them from texts."""
    lines, texts = zip(*((line, "".join(cells)) for line, cells in filled[:10]), strict=True)
    if header == "no" or as_name(texts[0]) in expected:
        return 0
    for at in range(1, len(texts)):
        is_set_apart = lines[at] > lines[at - 1] + 1 and at <= 4
        are_comments = all(text.startswith("#") for text in texts[:at])
        if as_name(texts[at]) in expected and (is_set_apart or are_comments):
            return at
    return 0


def _count_title_rows(rows: list[list[str]], expected: frozenset[str], header: str) -> int:
    """Counts the rows above the table, which precede a row of known names or fill fewer cells."""
    sizes = [sum(map(bool, row)) for row in rows]
    usual = max(statistics.multimode(sizes))
    first_full = next(at for at, size in enumerate(sizes) if size >= usual)
    for at, row in enumerate(rows[: first_full + 5] if header != "no" else []):
        if len(expected.intersection(map(as_name, row))) >= (2 if at <= first_full else 3):
            return at
    row = rows[first_full]
    if header != "no" and _could_be_header(row, rows[first_full + 1 :]):
        return first_full
    # With no header to mark the start, a row as wide as the rest is data with a blank cell.
    return next(
        at
        for at, size in enumerate(sizes)
        if size > 2 or (len(rows[at]) >= len(row) and size >= min(2, usual - 1))
    )


def _is_header(first: list[str], below: list[list[str]], expected: frozenset[str]) -> bool | None:
    """Returns None when the row could be either a header or data."""
    known_names = len(expected.intersection(map(as_name, first)))
    numbered = len(first) > 1 and first == [str(position) for position in range(len(first))]
    if numbered or known_names >= 2:  # pandas numbers unnamed columns.
        return True
    if not _could_be_header(first, below):
        return False
    below = [row for row in below if row != first]
    columns = [list(filter(None, cells)) for cells in itertools.zip_longest(*below)]
    if known_names or any(
        top and (are_numbers(cells) or _lacks_their_digits(top, cells))
        for top, cells in zip(first, columns, strict=False)
    ):
        return True
    stands_out = below and not any(are_names(row) for row in below)
    has_classes = len(below) > 2 and any(map(are_classes, columns))
    if stands_out and (has_classes or " " not in "".join(first)):
        return True
    return None


def _lacks_their_digits(top: str, cells: list[str]) -> bool:
    """Returns whether `top` has no digit, though the many cells below it do, as addresses would."""
    has_digit = [any(map(str.isdigit, cell)) for cell in (top, *cells)]
    return len(cells) >= 20 and not has_digit[0] and all(has_digit[1:])


def _could_be_header(first: list[str], below: list[list[str]]) -> bool:
    """Returns whether the row holds only names, none of which recurs in its own column."""
    others = (row for row in below if row != first)
    return are_names(first) and not any(
        top and top == cell for row in others for top, cell in zip(first, row, strict=False)
    )
