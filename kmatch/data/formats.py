"""Each file format as a stream of rows. What the rows mean is decided in `table.py`."""

import dataclasses
import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import python_calamine as calamine

from kmatch.data.delimited import read_delimited
from kmatch.data.files import Record, format_of, open_bytes, open_text
from kmatch.errors import UserError
from kmatch.settings.data import FileSettings

UNREAD_FORMATS = {".xls", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst", ".tar", ".pkl", ".pdf"}


@dataclasses.dataclass(frozen=True)
class Grid:
    """A file's rows, to be read once. Cells keep the types that the format gives them."""

    records: Iterator[Record]
    names: list[str] | None = None  # None where the header, if any, is one of the rows.


def read_grid(path: Path, settings: FileSettings) -> Grid:
    match format_of(path):
        case ".jsonl" | ".ndjson":
            return _from_objects(path, lambda: _read_json_lines(path, settings.encoding))
        case ".json":
            return _read_json(path, settings.encoding)
        case ".parquet" | ".pq":
            return _read_parquet(path)
        case ".xlsx" | ".xlsm":
            return Grid(_read_workbook(path, settings.sheet))
        case extension if extension in UNREAD_FORMATS:
            raise UserError(
                f"{path}: kmatch does not read {extension} files. Save the table as CSV, TSV, "
                "JSON, JSON Lines, Parquet or XLSX, gzipped or not."
            )
        case ".txt" if _starts_as_json(path, settings.encoding):  # As SciTail is published.
            return _from_objects(path, lambda: _read_json_lines(path, settings.encoding))
        case _:
            return Grid(read_delimited(path, settings.encoding))


def _starts_as_json(path: Path, encoding: str) -> bool:
    with open_text(path, encoding) as file:
        return file.read(2) == '{"'


def _from_objects(path: Path, read: Callable[[], Iterator[tuple[int, Any]]]) -> Grid:
    """Makes a column of each key. A first pass collects them, since any object can add one."""
    keys: dict[str, Any] = {}
    for line, item in read():
        if not isinstance(item, dict):
            raise UserError(
                f"{path}, line {line}: expected an object for each pair, such as "
                '{"text_a": "...", "text_b": "...", "label": 1}.'
            )
        keys.update(item)
    names = list(keys)
    records = ((line, list(map(item.get, names)) if item else []) for line, item in read())
    return Grid(records, names)


def _read_json_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text(path, encoding) as file:
        for line, text in enumerate(file, 1):
            try:
                yield line, {} if text.isspace() else json.loads(text)
            except (ValueError, RecursionError) as error:
                raise UserError(
                    f"{path}, line {line}: expected one whole JSON object on each line "
                    f"({getattr(error, 'msg', error)}). Mend or remove the line."
                ) from None


def _read_json(path: Path, encoding: str) -> Grid:
    with open_text(path, encoding) as file:
        text = file.read()
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # Hugging Face and Spark name their JSON Lines `.json`.
            return _from_objects(path, lambda: _read_json_lines(path, encoding))
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}).") from None
    objects = _find_objects(path, document)
    return _from_objects(path, lambda: enumerate(objects, 1))


def _find_objects(path: Path, document: Any) -> list[Any]:
    """The list of pairs: the document itself, or the one such list under a key like `data`."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if not any(isinstance(value, list | dict) for value in document.values()):
        return [document]
    lists = [
        value
        for value in document.values()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(lists) != 1:
        raise UserError(
            f"{path}: expected one list with an object for each pair. "
            'From pandas, save with orient="records".'
        )
    return lists[0]


def _read_parquet(path: Path) -> Grid:
    import pyarrow  # Slow to import, and most runs never need it.
    import pyarrow.parquet

    def read() -> Iterator[list[Any]]:
        with open_bytes(path) as file:
            try:
                table = pyarrow.parquet.ParquetFile(file)
                yield table.schema_arrow.names
                for batch in table.iter_batches(batch_size=4096):
                    columns = [column.to_pylist() for column in batch.columns]
                    yield from map(list, zip(*columns, strict=True))
            except (pyarrow.ArrowException, ValueError, OverflowError) as error:
                raise UserError(f"{path} cannot be read as Parquet: {error}") from None

    rows = read()
    names = next(rows)
    return Grid(enumerate(rows, 1), names)


def _read_workbook(path: Path, sheet_name: str | None) -> Iterator[Record]:
    with open_bytes(path) as file:
        content = io.BytesIO(file.read())
    try:
        sheet = _choose_sheet(path, calamine.load_workbook(content), sheet_name)
    except calamine.CalamineError as error:
        raise UserError(f"{path} cannot be read as XLSX ({error}). Save it again.") from None
    rows = sheet.to_python(skip_empty_area=False)
    # A query merged down over its candidates is stored once, but belongs to each of their rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    for line, row in enumerate(rows, 1):
        yield line, [_as_shown(cell) for cell in row]


def _as_shown(cell: Any) -> Any:
    """A workbook stores every number as a float, the id 7 included."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _choose_sheet(
    path: Path, workbook: calamine.CalamineWorkbook, name: str | None
) -> calamine.CalamineSheet:
    if name in workbook.sheet_names:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    visible = [
        workbook.get_sheet_by_name(sheet.name, load_merged_cells=True)
        for sheet in workbook.sheets_metadata
        if sheet.visible == calamine.SheetVisibleEnum.Visible
        and sheet.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    tables = [sheet for sheet in visible if sheet.width > 1]
    tables = tables or [sheet for sheet in visible if sheet.width]  # A list of texts.
    if name is None and len(tables) == 1:
        return tables[0]
    if not tables:
        raise UserError(f"{path} has no visible sheet that holds anything.")
    names = ", ".join(repr(sheet.name) for sheet in tables)
    raise UserError(f"{path}: pass --sheet with the one that holds the pairs: {names}.")
