"""Reads CSV, TSV and lists of one text a line, after detecting how they are quoted."""

import collections
import csv
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.formats.files import (
    MAX_CELL_LENGTH,
    Record,
    format_of,
    read_lines,
    wrong_encoding,
)
from kmatch.formats.formulas import unguarded
from kmatch.formats.separators import find_separator, parse
from kmatch.settings.data import SEPARATORS, FileSettings

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 500, 1_000_000
_OPENS_WITH_QUOTATION = re.compile(r'"(?:[^"]|"")*+"[^\r\n]')  # As in: "Free" means what?
_SEPARATOR_HINT = re.compile(r'"?sep=([\t;|,])"?[\t;|,]*\s*')  # A first line that Excel obeys.
_CODE_FENCE = re.compile(r"```\w*\s*")


def read_delimited(
    path: Path, settings: FileSettings, known_names: Collection[str], may_be_list: bool
) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    sample = _read_sample(path, settings.encoding)
    is_plain_text = format_of(path) == ".txt"
    if settings.separator != "auto":
        separator = SEPARATORS[settings.separator]
    elif hint := _SEPARATOR_HINT.fullmatch(next(read_lines(path, settings.encoding), "")):
        separator = hint[1]
    elif may_be_list and is_plain_text and "\t" not in next(filter(str.strip, sample), ""):
        separator = ""
    else:
        separator = find_separator(path, sample, known_names, may_be_list)
    if not separator and is_plain_text:
        return _read_list(path, settings.encoding, has_quoting=False)
    if separator:
        records = _read_table(path, settings.encoding, separator, sample)
    else:
        records = _read_list(path, settings.encoding, has_quoting=True)
    return (
        (line, list(map(unguarded, cells)) if "'" in "".join(cells) else cells)
        for line, cells in records
    )


def _read_content(path: Path, encoding: str) -> Iterator[str]:
    """Yields the file's lines, with any separator hint or Markdown code fence left empty."""
    lines = read_lines(path, encoding)
    first = next(lines, "")
    if _CODE_FENCE.fullmatch(first):
        return itertools.chain("\n", ("\n" if line.strip() == "```" else line for line in lines))
    return itertools.chain(["\n" if _SEPARATOR_HINT.fullmatch(first) else first], lines)


def _read_sample(path: Path, encoding: str) -> list[str]:
    lines, size = [], 0
    for line in itertools.islice(_read_content(path, encoding), _SAMPLE_LINES):
        lines.append(line)
        if (size := size + len(line)) > _SAMPLE_CHARACTERS:
            break
    if "\0" in lines[0]:  # UTF-16 can pass for UTF-8 with a NUL after each letter.
        raise wrong_encoding(path, encoding)
    return lines


def _read_table(path: Path, encoding: str, separator: str, sample: list[str]) -> Iterator[Record]:
    dialect: dict[str, Any] = {"delimiter": separator}
    if separator != "\t":
        dialect["skipinitialspace"] = _is_spaced(sample, separator)
    elif not _quotes_enclose_cells(path, encoding):
        dialect["quoting"] = csv.QUOTE_NONE
    # Unless it is strict, `csv` lets a stray quote swallow the rows after it.
    reader = csv.reader(_read_content(path, encoding), strict=True, **dialect)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _malformed(path, line, error) from None


def _read_list(path: Path, encoding: str, has_quoting: bool) -> Iterator[Record]:
    """Each line is one text. With `has_quoting`, a text in quotes can span several lines."""
    lines = enumerate(_read_content(path, encoding), 1)
    for line, text in lines:
        if has_quoting and text.startswith('"') and not _OPENS_WITH_QUOTATION.match(text):
            rest = itertools.chain([text], (following for _, following in lines))
            try:
                yield line, [",".join(next(csv.reader(rest, strict=True)))]
            except csv.Error as error:
                raise _malformed(path, line, error) from None
        else:
            yield line, [text.rstrip("\r\n")] if text.strip() else []


def _malformed(path: Path, line: int, error: csv.Error) -> UserError:
    if "field limit" in str(error):
        return UserError(
            f"{path}, line {line}: a cell is over the limit of {MAX_CELL_LENGTH:,} characters. "
            "Shorten it, or close the quote that was left open."
        )
    return UserError(
        f"{path}, line {line}: a cell opens with a quote but does not end with one. "
        'Put the whole cell in quotes, and double each quote inside it ("").'
    )


def _is_spaced(lines: list[str], separator: str) -> bool:
    """Returns whether a space follows each separator, as in a typed file: `a, "b, c", 1`."""
    rows = [row for row in parse(lines, separator) if len(row) > 1]
    spaced = sum(all(cell.startswith(" ") for cell in row[1:]) for row in rows)
    return spaced > len(rows) / 2


def _quotes_enclose_cells(path: Path, encoding: str) -> bool:
    """Returns whether a TSV is quoted as spreadsheets do it, or its quotes are part of its texts.

    One line can settle it, and that line can be the last, so this reads the whole file.
    """

    def count_widths(**dialect: Any) -> collections.Counter[int]:
        rows = csv.reader(_read_content(path, encoding), delimiter="\t", strict=True, **dialect)
        return collections.Counter(map(len, filter(None, rows)))

    try:
        quoted, bare = count_widths(), count_widths(quoting=csv.QUOTE_NONE)
    except csv.Error:
        return False
    # Two bare quotes can pair up by chance around other cells, so quoting must earn its place.
    return quoted == bare or _count_ragged(quoted) < _count_ragged(bare)


def _count_ragged(widths: collections.Counter[int]) -> int:
    return widths.total() - max(widths.values())
