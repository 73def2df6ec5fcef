"""Reads a file of any format as a stream of rows, which `kmatch.tables` then interprets."""

import dataclasses
import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.formats.cells import ArrowValue
from kmatch.formats.delimited import read_delimited
from kmatch.formats.files import (
    Origin,
    Record,
    format_of,
    open_bytes,
    read_chunks,
    read_lines,
    require_filled,
    require_unpacked_size,
)
from kmatch.settings.data import FileSettings

UNREAD_FORMATS = {".xls", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst", ".tar", ".pkl", ".pdf"}
_WORKBOOKS, _PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
# How binary formats start, the extensions under which that is expected, and what to say otherwise.
_SIGNATURES = (
    (
        b"PK\x03\x04",
        _WORKBOOKS,
        "an XLSX workbook or a zip. Rename it to end in .xlsx, or unzip it",
    ),
    (b"PAR1\x15", _PARQUET, "a Parquet file. Rename it to end in .parquet"),
    (b"\x1f\x8b", (), "gzipped. Add .gz to its name"),
    (b"\xd0\xcf\x11\xe0", (), "an XLS workbook or has a password. Save it as XLSX, with none"),
)


@dataclasses.dataclass(frozen=True)
class Grid:
    """Holds a file's rows, to be read once. Cells keep the types that the format gives them."""

    records: Iterator[Record]
    names: list[str] | None = None  # None where the header, if any, is one of the rows.


def read_grid(
    path: Path, settings: FileSettings, known_names: Collection[str], may_be_list: bool
) -> Grid:
    """Opens a file by its extension.

    `known_names` help to find a header. With `may_be_list`, one column is a valid table.
    """
    extension = format_of(path)
    if extension in UNREAD_FORMATS:
        raise UserError(
            f"{path}: kmatch does not read {extension} files. Save the table as CSV, TSV, "
            "JSON, JSON Lines, Parquet or XLSX, gzipped or not."
        )
    _require_true_extension(path)
    if extension in _PARQUET:
        return _read_parquet(path)
    if extension in _WORKBOOKS:
        from kmatch.formats.workbooks import read_workbook  # openpyxl is slow to import.

        return Grid(read_workbook(path, settings.sheet, may_be_list))
    start = next(read_chunks(path, settings.encoding), "")
    is_json_lines = extension in (".jsonl", ".ndjson")
    if extension == ".json" or (is_json_lines and start.startswith("[")):
        return _read_json(path, settings.encoding)
    if is_json_lines or (extension == ".txt" and start.startswith('{"')):  # As SciTail is.
        return grid_of_objects(Origin(path), lambda: _read_json_lines(path, settings.encoding))
    return Grid(read_delimited(path, settings, known_names, may_be_list))


def _require_true_extension(path: Path) -> None:
    with open_bytes(path) as file:
        start = file.read(8)
    for signature, extensions, cause in _SIGNATURES:
        if start.startswith(signature) and format_of(path) not in extensions:
            raise UserError(f"{path} is not what its name says: it is {cause}.")


def grid_of_objects(origin: Origin, read: Callable[[], Iterator[tuple[int, Any]]]) -> Grid:
    """Makes a column of each key. A first pass collects them, since any object can add one."""

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for line, item in read():
            if item is None or isinstance(item, str):  # A list of strings is one column.
                item = {"text": item}
            if not isinstance(item, dict):
                raise UserError(
                    f"{origin.at(line)}: expected an object for each row, such as "
                    '{"text_a": "...", "text_b": "...", "label": 1}.'
                )
            yield line, item

    keys: dict[str, Any] = {}
    rows = values = 0
    for _, item in objects():
        keys.update(item)
        rows, values = rows + bool(item), values + len(item)
    names = list(keys)
    require_filled(origin, rows, len(names), values)
    records = ((line, list(map(item.get, names)) if item else []) for line, item in objects())
    return Grid(records, names)


def _read_json_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(read_lines(path, encoding), 1):
        try:
            yield line, {} if text.isspace() else json.loads(text)
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{path}, line {line}: expected one whole JSON object on each line "
                f"({getattr(error, 'msg', error)}). Mend or remove the line."
            ) from None


def _read_json(path: Path, encoding: str) -> Grid:
    chunks, size = [], 0
    for chunk in read_chunks(path, encoding):
        chunks.append(chunk)
        require_unpacked_size(path, size := size + len(chunk))
    try:
        document = json.loads("".join(chunks))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # Hugging Face and Spark name their JSON Lines `.json`.
            return grid_of_objects(Origin(path), lambda: _read_json_lines(path, encoding))
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}).") from None
    objects = _find_objects(path, document)
    return grid_of_objects(Origin(path), lambda: enumerate(objects, 1))


def _find_objects(path: Path, document: Any) -> list[Any]:
    """Returns the list of rows: the document itself, or its one list under a key like `data`."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if not any(isinstance(value, list | dict) for value in document.values()):
        return [document]
    lists = [value for value in document.values() if isinstance(value, list) and value]
    if len(document) > 1:  # Beside other keys, a list of strings is more likely metadata.
        lists = [value for value in lists if isinstance(value[0], dict)]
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
                    columns = map(_as_cells, batch.columns)
                    yield from map(list, zip(*columns, strict=True))
            except (pyarrow.ArrowException, ValueError, OverflowError) as error:
                raise UserError(f"{path} cannot be read as Parquet: {error}") from None

    rows = read()
    names = next(rows)
    return Grid(enumerate(rows, 1), names)


def _as_cells(column: Any) -> list[Any]:
    """Converts an Arrow column, wrapping times that are too fine or too late for Python's types."""
    import pyarrow

    try:
        return column.to_pylist()
    except (ValueError, OverflowError):
        if pyarrow.types.is_temporal(column.type):
            texts = column.cast(pyarrow.string()).to_pylist()
        elif pyarrow.types.is_nested(column.type):
            texts = [" ".join(column[at : at + 1].to_string().split()) for at in range(len(column))]
        else:
            raise
    cells = zip(column, texts, strict=True)
    return [ArrowValue(scalar, text) if scalar.is_valid else None for scalar, text in cells]
