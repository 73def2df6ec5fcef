"""Finding the table in a file: where it starts, and whether it has a header."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from kmatch.data import column_names as known
from kmatch.data.cells import are_classes, are_names, are_numbers, as_name, as_text, quoted
from kmatch.data.files import Record
from kmatch.data.formats import Grid, read_grid
from kmatch.errors import UserError
from kmatch.settings.data import FileSettings

ROLES = ("text_a", "text_b", "label", "group")
SAMPLE_ROWS = 500
UNNAMED = "column_"
EMPTY_ROW, ABOVE_TABLE, REPEATED_HEADER = "empty row", "above the table", "repeated header"


@dataclasses.dataclass(frozen=True)
class Table:
    """A stream of rows with every column, to be read once."""

    path: Path
    names: list[str]  # `column_1` and so on where the file gives none.
    has_header: bool
    sample: list[list[str]]  # The first rows of data, as text.
    records: Iterator[Record]  # Every row but the header.
    first_line: int = 0

    def rows(
        self, skip: Callable[[int, str], object] = lambda *_: None, keep_blank: bool = False
    ) -> Iterator[Record]:
        """Yields each row of data. `skip` is told the line of any other row, and why.

        A row has a cell for each column. It has more only if the extra ones are not all blank.
        With `keep_blank` a row of blank cells is data, though an empty line still is not.
        """
        width = len(self.names)
        header = {at: name for at, name in enumerate(self.names) if not name.startswith(UNNAMED)}
        last_name = self.names[max(header, default=0)]
        for line, cells in self.records:
            if not any(map(as_text, cells)) and not (keep_blank and len(cells) > 1):
                skip(line, EMPTY_ROW)
            elif line < self.first_line:
                skip(line, ABOVE_TABLE)
            elif header and last_name in cells and _repeats(header, cells):
                skip(line, REPEATED_HEADER)
            elif len(cells) == width or any(map(as_text, cells[width:])):
                yield line, cells
            else:
                yield line, cells[:width] + [""] * (width - len(cells))

    def require_width(self, line: int, cells: list[Any]) -> None:
        """Extra cells mean a shifted row."""
        if len(cells) > len(self.names):
            raise UserError(
                f"{self.path}, line {line}: expected {len(self.names)} cells but found "
                f"{len(cells)}. Put quotes around a text that holds the separator."
            )


def _repeats(header: dict[int, str], cells: list[Any]) -> bool:
    """As where files were joined. `as_name` sees past the second one's byte-order mark."""
    names = dict(enumerate(as_name(as_text(cell)) for cell in cells))
    return all(names.get(at) == as_name(name) for at, name in header.items())


def open_table(
    path: Path, settings: FileSettings, run_columns: Iterable[str] = (), grid: Grid | None = None
) -> Table:
    """Finds the first row and the header. Names that a run was trained on help to spot it."""
    grid = grid or read_grid(path, settings)
    head: list[Record] = []
    filled: list[tuple[int, list[str]]] = []
    for line, cells in grid.records:
        head.append((line, cells))
        if any(texts := [as_text(cell) for cell in cells]):
            filled.append((line, texts))
        if len(filled) == SAMPLE_ROWS:
            break
    if not filled:
        raise UserError(f"{path} is empty: expected rows of text.")
    rows = [texts for _, texts in filled]
    if grid.names is not None:
        return Table(path, grid.names, True, rows, itertools.chain(head, grid.records))

    flags = filter(None, (getattr(settings, f"{role}_column") for role in ROLES))
    expected = known.ALL | {
        as_name(name) for name in (*flags, *run_columns) if not name.isdecimal()
    }
    start = _count_title_rows(rows, expected, settings.header)
    first_line, first, below = filled[start][0], rows[start], rows[start + 1 :]
    has_header = settings.header == "yes" or (
        settings.header == "auto"
        and _is_header(first, below, expected, f"{path}, line {first_line}")
    )
    if has_header:
        head = [record for record in head if record[0] != first_line]
    width = len(first) if has_header else statistics.mode(map(len, rows[start:]))
    names = [(has_header and first[at]) or f"{UNNAMED}{at + 1}" for at in range(width)]
    sample = [(row + [""] * width)[:width] for row in rows[start + has_header :]]
    return Table(path, names, has_header, sample, itertools.chain(head, grid.records), first_line)


def _count_title_rows(rows: list[list[str]], expected: frozenset[str], header: str) -> int:
    """Titles and notes come before a row of known names, or fill fewer cells than the table."""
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


def _is_header(first: list[str], below: list[list[str]], expected: frozenset[str], at: str) -> bool:
    known_names = len(expected.intersection(map(as_name, first)))
    numbered = len(first) > 1 and first == [str(position) for position in range(len(first))]
    if numbered or known_names >= 2:  # pandas numbers unnamed columns.
        return True
    if not _could_be_header(first, below):
        return False
    below = [row for row in below if row != first]
    columns = [list(filter(None, cells)) for cells in itertools.zip_longest(*below)]
    if known_names or any(
        top and are_numbers(cells) for top, cells in zip(first, columns, strict=False)
    ):
        return True
    stands_out = below and not any(are_names(row) for row in below)
    has_classes = len(below) > 2 and any(map(are_classes, columns))
    if stands_out and (has_classes or " " not in "".join(first)):
        return True
    raise UserError(
        f"{at}: cannot tell whether this row is a header or data: "
        f"{', '.join(map(quoted, first[:8]))}. Pass --header=yes or --header=no."
    )


def _could_be_header(first: list[str], below: list[list[str]]) -> bool:
    """A header holds names, and no name turns up again as a value in its column."""
    others = (row for row in below if row != first)
    return are_names(first) and not any(
        top and top == cell for row in others for top, cell in zip(first, row, strict=False)
    )
