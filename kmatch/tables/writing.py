"""Writes a stream of rows atomically, in the format that the file's extension names."""

import csv
import datetime
import functools
import gzip
import importlib
import itertools
import json
import logging
import math
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from kmatch.errors import UserError
from kmatch.formats.cells import ArrowValue, UncomputedFormula
from kmatch.formats.files import format_of, open_bytes
from kmatch.formats.formulas import guarded
from kmatch.storage import artifacts, outputs
from kmatch.tables.table import Table

Rows = Iterable[list[Any]]

_PARQUET = (".parquet", ".pq")
_PARQUET_GROUP_ROWS = 8192
_XLSX_ROWS, _XLSX_CELL_LENGTH, _XLSX_DIGITS = 1_048_576, 32_767, 15
# What XML cannot hold, and text that would be mistaken for the escape that stands in for it.
_XLSX_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

log = logging.getLogger(__name__)


def checked_output(name: str, flag: str, inputs: Iterable[Path]) -> Path:
    output = outputs.output_file(name, flag, inputs)
    require_known_format(output, flag)
    return output


def require_distinct(paths: Mapping[str, Path | None]) -> None:
    """Refuses two outputs that are one file. The keys are their settings."""
    named = ((flag, path.resolve()) for flag, path in paths.items() if path)
    for (first, a), (second, b) in itertools.combinations(named, 2):
        if a == b:
            raise UserError(f"`{second}` and `{first}` are one file. Pass two names.")


def require_known_format(path: Path, flag: str) -> None:
    if format_of(path) not in _TEXT_WRITERS and path.suffix.lower() not in (*_PARQUET, ".xlsx"):
        raise UserError(
            f"`{flag}={path}` must end in .csv, .tsv, .jsonl or .json (each with an optional .gz), "
            ".parquet or .xlsx, which picks the format."
        )
    if format_of(path) in _PARQUET:
        importlib.import_module("pyarrow")  # An install that lacks it must fail before the work.


def distinct_names(inputs: list[str], added: Iterable[str]) -> list[str]:
    """Renames the later of two columns with the same name, so that neither hides the other."""
    names: list[str] = []
    wanted = [*inputs, *added]
    for at, name in enumerate(wanted):
        if name in names:
            taken = {*wanted, *names}
            while name in taken:
                name = f"{name}_" if at < len(inputs) else f"kmatch_{name}"
            log.info(f"The input has a column {wanted[at]!r}, so the next one is named {name!r}.")
        names.append(name)
    return names


def write_table(path: Path, names: list[str], rows: Rows, types: Callable[[], list[Any]]) -> None:
    """Writes the rows to `path`. Only Parquet calls `types`, for each column's type."""
    rows = ([None if isinstance(cell, UncomputedFormula) else cell for cell in row] for row in rows)
    with artifacts.whole(path) as draft:
        if format_of(path) in _PARQUET:
            _write_parquet(draft, names, rows, types())
        elif format_of(path) == ".xlsx":
            _write_workbook(draft, names, rows)
        else:
            opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
            # Half a surrogate pair, which only JSON can bring in, goes out as JSON spells it.
            with opener(draft, "wt", encoding="utf-8", errors="backslashreplace", newline="") as f:
                _TEXT_WRITERS[format_of(path)](f, names, rows)


def column_types(table: Table) -> list[Any]:
    """Returns each column's type. Unless the table is Parquet, this reads all its rows.

    A column of mixed types counts as text.
    """
    if format_of(table.origin.path) in _PARQUET:
        import pyarrow.parquet

        with open_bytes(table.origin.path) as file:
            return pyarrow.parquet.read_schema(file).types
    return types_of((cells for _, cells in table.rows()), len(table.names))


def types_of(rows: Rows, width: int) -> list[Any]:
    seen: list[set[type]] = [set() for _ in range(width)]
    for cells in rows:
        for kinds, cell in zip(seen, cells, strict=False):
            if cell not in (None, "") and not isinstance(cell, UncomputedFormula):
                kinds.add(str if isinstance(cell, int) and abs(cell) >= 2**63 else type(cell))
    return list(map(_common_type, seen))


def _common_type(kinds: set[type]) -> type:
    if kinds in ({bool}, {int}, {float}):
        return next(iter(kinds))
    return float if kinds == {int, float} else str


def _write_delimited(file: IO[str], names: list[str], rows: Rows, separator: str) -> None:
    writer = csv.writer(file, delimiter=separator)
    writer.writerows(map(_never_a_formula, row) for row in itertools.chain([names], rows))


def _never_a_formula(cell: Any) -> str | None:
    text = _as_string(cell)
    return guarded(text) if text and not isinstance(cell, int | float) else text


def _write_json_lines(file: IO[str], names: list[str], rows: Rows) -> None:
    file.writelines(f"{_as_object(names, row)}\n" for row in rows)


def _write_json(file: IO[str], names: list[str], rows: Rows) -> None:
    file.write("[")
    file.writelines(f"{',' if at else ''}\n{_as_object(names, row)}" for at, row in enumerate(rows))
    file.write("\n]\n")


def _as_object(names: list[str], row: list[Any]) -> str:
    cells = (None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in row)
    return _as_json(dict(zip(names, cells, strict=True)))


_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode

_TEXT_WRITERS: dict[str, Callable[[IO[str], list[str], Rows], None]] = {
    ".csv": functools.partial(_write_delimited, separator=","),
    ".tsv": functools.partial(_write_delimited, separator="\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".json": _write_json,
}


def _write_parquet(path: Path, names: list[str], rows: Rows, types: list[Any]) -> None:
    import pyarrow as pa  # Slow to import, and most runs never need it.
    import pyarrow.parquet

    arrow = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
    schema = pa.schema(zip(names, [arrow.get(kind, kind) for kind in types], strict=True))

    def stored(cell: Any, kind: Any) -> Any:
        if cell is None or kind not in arrow:
            return cell.scalar if isinstance(cell, ArrowValue) else cell
        if kind is str:
            return (_as_string(cell) or "").encode(errors="backslashreplace")
        return None if cell == "" else kind(cell)

    rows = iter(rows)
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        while group := list(itertools.islice(rows, _PARQUET_GROUP_ROWS)):
            columns = [[stored(row[at], kind) for row in group] for at, kind in enumerate(types)]
            writer.write_table(pa.table(columns, schema=schema))


def _write_workbook(path: Path, names: list[str], rows: Rows) -> None:
    import openpyxl  # Slow to import, and most runs never need it.

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("predictions")

    def stored(cell: Any, number: int) -> Any:
        if cell is None or _workbook_has_type_for(cell):
            return cell
        text = _XLSX_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", _as_string(cell) or "")
        if len(text) > _XLSX_CELL_LENGTH:
            raise _too_big_for_xlsx(f"row {number:,} has over {_XLSX_CELL_LENGTH:,} characters")
        written = openpyxl.cell.WriteOnlyCell(sheet, text)
        written.data_type = "s"  # Otherwise openpyxl takes a leading `=` for a formula.
        return written

    try:
        for number, row in enumerate(itertools.chain([names], rows), 1):
            if number > _XLSX_ROWS:
                raise _too_big_for_xlsx(f"there are over {_XLSX_ROWS:,} rows")
            sheet.append([stored(cell, number) for cell in row])
    finally:
        workbook.save(path)  # Saving also removes openpyxl's scratch file.


def _workbook_has_type_for(cell: Any) -> bool:
    if isinstance(cell, datetime.date | datetime.time):
        return getattr(cell, "tzinfo", None) is None
    if isinstance(cell, int):
        return abs(cell) < 10**_XLSX_DIGITS  # A longer id would lose its last digits.
    return isinstance(cell, float) and math.isfinite(cell)


def _too_big_for_xlsx(cause: str) -> UserError:
    return UserError(f"XLSX cannot hold the output: {cause}. Write .csv or .parquet instead.")


def _as_string(cell: Any) -> str | None:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    return _as_json(cell) if isinstance(cell, bool | list | dict) else str(cell)
