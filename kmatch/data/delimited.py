"""CSV, TSV and their kin: finding the separator and the quoting, then reading with `csv`."""

import collections
import contextlib
import csv
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kmatch.data.files import MAX_CELL_LENGTH, Record, cell_too_long, open_text, wrong_encoding
from kmatch.errors import UserError

SEPARATORS = "\t;|,"  # In a tie the first wins: texts and numbers hold commas most often.
SAMPLE_LINES = 500


def read_delimited(path: Path, encoding: str) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    dialect = _find_dialect(path, encoding)
    with open_text(path, encoding) as file:
        # Unless it is strict, `csv` lets a stray quote swallow the rows after it.
        reader = csv.reader(file, strict=True, **dialect)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise cell_too_long(path, line) from None
            raise UserError(
                f"{path}, line {line}: a cell opens with a quote but does not end with one. "
                'Put the whole cell in quotes, and double each quote inside it ("").'
            ) from None


def _find_dialect(path: Path, encoding: str) -> dict[str, Any]:
    with open_text(path, encoding) as file:
        lines = list(itertools.islice(file, SAMPLE_LINES))
    if lines and "\0" in lines[0]:  # UTF-16 can pass for UTF-8 with a NUL after each letter.
        raise wrong_encoding(path, encoding)
    separator = max(SEPARATORS, key=lambda separator: _fit(lines, separator))
    if separator == "\t":
        quoting = csv.QUOTE_MINIMAL if _quotes_enclose_cells(path, encoding) else csv.QUOTE_NONE
        return {"delimiter": separator, "quoting": quoting}
    return {"delimiter": separator, "skipinitialspace": _is_spaced(lines, separator)}


def _fit(lines: list[str], separator: str) -> tuple[float, float]:
    """Ranks a separator by the share of rows that it cuts to one width, then by that width."""
    if separator == "\t":  # Texts seldom hold tabs, so ragged rows count too.
        readings = (_parse(lines, "\t", quoting=how) for how in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE))
        shares = (sum(len(row) > 1 for row in rows) / len(rows) for rows in readings if rows)
        return max(shares, default=0), math.inf
    rows = _parse(lines, separator, skipinitialspace=True)
    widths = collections.Counter(len(row) for row in rows if len(row) > 1)
    return max(((count / len(rows), width) for width, count in widths.items()), default=(0, 0))


def _parse(lines: list[str], separator: str, **dialect: Any) -> list[list[str]]:
    """The rows that are not blank."""
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):  # The real reading reports it, with its line.
        rows.extend(filter(any, csv.reader(lines, delimiter=separator, **dialect)))
    return rows


def _is_spaced(lines: list[str], separator: str) -> bool:
    """Whether a space follows each separator, as in a typed file: `a, "b, c", 1`."""
    rows = [row for row in _parse(lines, separator) if len(row) > 1]
    spaced = sum(all(cell.startswith(" ") for cell in row[1:]) for row in rows)
    return spaced > len(rows) / 2


def _quotes_enclose_cells(path: Path, encoding: str) -> bool:
    """Whether a TSV is quoted as spreadsheets do it, or its quotes are part of its texts.

    One line can settle it, and that line can be the last, so this reads the whole file.
    """

    def count_widths(**dialect: Any) -> collections.Counter[int]:
        with open_text(path, encoding) as file:
            rows = filter(None, csv.reader(file, delimiter="\t", strict=True, **dialect))
            return collections.Counter(map(len, rows))

    try:
        quoted, bare = count_widths(), count_widths(quoting=csv.QUOTE_NONE)
    except csv.Error:
        return False
    # Two bare quotes can pair up by chance around other cells, so quoting must earn its place.
    return quoted == bare or _count_ragged(quoted) < _count_ragged(bare)


def _count_ragged(widths: collections.Counter[int]) -> int:
    return widths.total() - max(widths.values())
