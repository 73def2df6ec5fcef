"""Chooses a workbook's sheet, and lays its filled cells out as rows."""

import bisect
import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError

from kmatch.errors import UserError
from kmatch.formats.files import Origin, Record, open_bytes, require_filled, require_unpacked_size
from kmatch.formats.xlsx import Sheet, Workbook

# A longer run of empty rows or columns is no part of the table: it leads to a stray cell.
_MAX_GAP = 100
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # In the archive.
    *(ParseError, LookupError, ValueError, OverflowError),  # In its XML.
)


def read_workbook(path: Path, sheet_name: str | None, may_be_list: bool) -> Iterator[Record]:
    content = io.BytesIO()
    with open_bytes(path) as file:
        while chunk := file.read(1 << 20):
            content.write(chunk)
            require_unpacked_size(path, content.tell())
    try:
        with zipfile.ZipFile(content) as archive:
            require_unpacked_size(path, sum(member.file_size for member in archive.infolist()))
            sheet = _choose_sheet(path, Workbook(path, archive), sheet_name, may_be_list)
    except UserError:
        raise
    except _DAMAGE as error:
        raise UserError(
            f"{path} cannot be read as XLSX ({error}). If it is a text file, rename it to end in "
            ".csv. Otherwise save it again as an Excel workbook, with no password."
        ) from None
    return _lay_out(path, sheet)


def _choose_sheet(path: Path, workbook: Workbook, name: str | None, may_be_list: bool) -> Sheet:
    if name is not None and name in workbook:
        return workbook.read_sheet(name)
    # A command that reads several workbooks can name a sheet of each: `--sheet=Queries,FAQ`.
    named = [part for part in (name or "").split(",") if part in workbook]
    if len(named) == 1:
        return workbook.read_sheet(named[0])
    sheets = {title: workbook.read_sheet(title) for title in workbook.visible_sheets}
    sheets = {title: sheet for title, sheet in sheets.items() if sheet.rows}
    if not sheets:
        raise UserError(f"{path} has no visible sheet that holds anything.")
    if not may_be_list:  # A sheet with one column, such as notes, cannot hold pairs.
        tables = {title: sheet for title, sheet in sheets.items() if len(_columns(sheet)) > 1}
        sheets = tables or sheets
    if name is None and len(sheets) == 1:
        return next(iter(sheets.values()))
    problem = "has several sheets" if name is None else f"has no sheet named {name!r}"
    names = ", ".join(map(repr, sheets))
    raise UserError(
        f"{path} {problem}. Pass `sheet` with the one to read: {names}. "
        "For several workbooks, name a sheet of each, with commas between."
    )


def _columns(sheet: Sheet) -> set[int]:
    return set().union(*sheet.rows.values())


def _lay_out(path: Path, sheet: Sheet) -> Iterator[Record]:
    """Yields rows of one width. Short gaps stay, so that positions are those in the sheet."""
    filled_lines = sorted(sheet.rows)
    lines, columns = _with_short_gaps(filled_lines), _with_short_gaps(sorted(_columns(sheet)))
    require_filled(Origin(path), len(lines), len(columns), sum(map(len, sheet.rows.values())))
    # A query merged down over its candidates is stored once, but belongs to each of their rows.
    for column, top, bottom in sheet.merges:
        if (value := sheet.rows.get(top, {}).get(column)) is not None:
            start, stop = (bisect.bisect_right(filled_lines, line) for line in (top, bottom))
            for line in filled_lines[start:stop]:
                sheet.rows[line][column] = value
    for line in lines:
        cells = sheet.rows.pop(line, {})
        yield line, [cells.get(column, "") for column in columns]


def _with_short_gaps(positions: list[int]) -> list[int]:
    kept: list[int] = []
    for previous, position in zip([0, *positions], positions, strict=False):
        kept += range(previous + 1, position + 1) if position - previous <= _MAX_GAP else [position]
    return kept
