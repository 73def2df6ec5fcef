"""Reads the pairs or records that a Python caller passes as tuples, dicts or a pandas DataFrame."""

import json
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.formats.cells import as_text
from kmatch.formats.files import Origin
from kmatch.formats.grid import grid_of_objects
from kmatch.tables.columns import find_text_column
from kmatch.tables.rows import read_rows
from kmatch.tables.table import ROLES, UNNAMED, Table, named_table


class Records(NamedTuple):
    """The rows of a table, each as one text, with the names of the columns that make it up."""

    names: list[str]
    texts: list[str]


def as_records(rows: Any, name: str, role: str, flag: str | None, likely: Sequence[str]) -> Records:
    """Reads texts, tuples, dicts or a DataFrame. The columns are found as they are in a file."""
    rows = as_rows(rows, name)
    if is_plain_texts(rows):
        if flag:
            raise UserError(f"`{role}_column` does not apply to a list of texts.")
        names = records.names_of(likely[0]) if likely else []
        texts = [text.strip() for text in as_texts(rows, name)]
        return Records(names if len(names) > 1 else ["text"], texts)
    if all(map(_is_row, rows)):
        flag = flag or records.as_flag(range(1, len(rows[0]) + 1))
    table = as_table(rows, name)
    side = find_text_column(table, role, flag, likely, whole_record=True)
    texts = [row.texts[0] for row in read_rows(table, [side], keep_blank=True)]
    return Records([table.names[at] for at in side], texts)


def as_rows(rows: Any, name: str) -> list[Any]:
    """Returns a caller's texts, tuples or dicts as a list, and a DataFrame's rows as dicts."""
    if isinstance(rows, str | bytes | Mapping):
        raise UserError(f"`{name}` must be a list of texts. Received: {type(rows).__name__}.")
    return frame_rows(rows) if _is_frame(rows) else list(rows)


def is_plain_texts(rows: list[Any]) -> bool:
    """Returns whether the list holds single values, and not rows of cells."""
    return not any(_is_row(row) or isinstance(row, Mapping) for row in rows)


def as_table(rows: list[Any], name: str) -> Table:
    """Opens a list of tuples or of dicts as a table that messages call `name`."""
    if all(map(_is_row, rows)):
        if len(set(map(len, rows))) > 1:
            raise UserError(f"The rows of `{name}` must all have the same number of cells.")
        rows = [{f"{UNNAMED}{at}": cell for at, cell in enumerate(row, 1)} for row in rows]
    elif not all(isinstance(row, Mapping) for row in rows):
        raise UserError(f"`{name}` must hold only texts, only tuples or only dicts.")
    origin, named = Origin(Path(name), name), [{str(k): v for k, v in r.items()} for r in rows]
    return named_table(origin, grid_of_objects(origin, lambda: enumerate(named, 1)))


def as_texts(texts: Any, name: str) -> list[str]:
    if isinstance(texts, str | bytes | Mapping) or _is_frame(texts):
        raise UserError(f"`{name}` must be a list of texts. Received: {type(texts).__name__}.")
    return [_text(text, name, at) for at, text in enumerate(texts)]


def text_pairs(pairs: Any, columns: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Returns the lists of text_a and text_b. `columns` has their names in the training file."""
    sizes = [len(records.names_of(columns[side])) for side in ROLES[:2]]
    if _is_frame(pairs):
        pairs = frame_rows(pairs)
    text_a: list[str] = []
    text_b: list[str] = []
    for at, pair in enumerate(pairs):
        if isinstance(pair, Mapping):
            pair = _named_texts(pair, columns)
        if not _is_row(pair) or len(pair) != 2:
            raise UserError(
                "`pairs` must be a list of (text_a, text_b), even for one pair. "
                f"Received: pairs[{at}] = {reprlib.repr(pair)}."
            )
        for texts, side, size in zip((text_a, text_b), pair, sizes, strict=True):
            is_record = size > 1 and _is_row(side) and len(side) == size
            texts.append(
                records.joined(map(as_text, side)) if is_record else _text(side, "pairs", at)
            )
    return text_a, text_b


def frame_rows(frame: Any) -> list[dict[str, Any]]:
    """Returns a DataFrame's rows as dicts, with None for every kind of missing value."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def write_labelled(pairs: Any, path: Path, name: str) -> None:
    """Writes a DataFrame, dicts or tuples to `path` as JSON Lines, for ingest to read.

    `name` is what errors call the argument.
    """
    if _is_frame(pairs):
        pairs.to_json(path, orient="records", lines=True, double_precision=15, date_format="iso")
        return
    with path.open("w", encoding="utf-8") as file:
        for at, row in enumerate(pairs):
            if _is_row(row) and len(row) in (2, 3, 4):
                row = dict(zip(ROLES, row, strict=False))
            if not isinstance(row, Mapping):
                raise UserError(
                    f"`{name}` must hold dicts, matching (text_a, text_b), or "
                    "(text_a, text_b, label) with an optional group. "
                    f"Received: {name}[{at}] = {reprlib.repr(row)}."
                )
            print(json.dumps(dict(row), default=_plain), file=file)


def open_labelled(origin: Origin) -> Table:
    """Opens a file that `write_labelled` saved, as a table whose messages name the argument."""

    def objects() -> Iterator[tuple[int, Any]]:
        with origin.path.open(encoding="utf-8") as file:
            yield from enumerate(map(json.loads, filter(str.strip, file)), 1)

    return named_table(origin, grid_of_objects(origin, objects))


def _named_texts(named: Any, columns: Mapping[str, str]) -> list[Any]:
    for names in (list(columns.values()), list(columns)):
        if all(name in named for name in names):
            return [named[name] for name in names]
    sides = list(map(records.names_of, columns.values()))
    if all(name in named for side in sides for name in side):
        return [[named[n] for n in side] if len(side) > 1 else named[side[0]] for side in sides]
    raise UserError(
        f"`pairs` must name its texts {' and '.join(map(repr, columns.values()))}, as in training. "
        f"Received: {reprlib.repr(list(named))}. Rename them, or pass (text_a, text_b) tuples."
    )


def _text(text: Any, name: str, at: int) -> str:
    if not isinstance(text, str):
        raise UserError(f"Texts must be strings. Received: {reprlib.repr(text)} in {name}[{at}].")
    return text


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise UserError(f"Pairs must hold only texts and numbers. Received: {reprlib.repr(value)}.")


def _is_row(value: Any) -> bool:
    return isinstance(value, tuple | list | np.ndarray)


def _is_frame(value: Iterable[Any]) -> bool:
    """Recognises a DataFrame without importing pandas, which kmatch does not depend on."""
    return hasattr(value, "columns")
