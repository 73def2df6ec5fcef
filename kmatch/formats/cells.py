"""Converts a cell to a text, a number or a name, and classifies lists of cells."""

import dataclasses
import math
import re
import unicodedata
from typing import Any

import regex

from kmatch.errors import UserError

INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.ASCII)
_LONGEST_NUMBER = 40


@dataclasses.dataclass(frozen=True)
class UncomputedFormula:
    """Stands for a formula with no stored value, which is an error only in a column in use."""

    where: str
    formula: str


@dataclasses.dataclass(frozen=True)
class ArrowValue:
    """Holds a Parquet value that Python has no type for, such as a time in nanoseconds."""

    scalar: Any
    text: str

    def __str__(self) -> str:
        return self.text


def as_text(cell: Any) -> str:
    """Returns a cell of any format as text, without outer spaces. A missing value is blank."""
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, UncomputedFormula):
        raise UserError(
            f"{cell.where}: the formula {quoted(cell.formula)} was never computed, so it has no "
            "value. Open the workbook in a spreadsheet program and save it, or write plain values."
        )
    return str(cell)


def preview(cell: Any) -> str:
    """Returns a cell as `as_text` does, but never raises, since its column may not be in use."""
    return cell.formula if isinstance(cell, UncomputedFormula) else as_text(cell)


def as_number(text: str) -> float | None:
    """Returns the finite number that `text` spells with a decimal point or comma, or None."""
    text = folded(text).replace("\N{MINUS SIGN}", "-")
    if len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else None


def as_name(text: str) -> str:
    """Normalises a name, so that `Question ID`, `question_id` and `questionId` are equal."""
    return re.sub(r"[\W_]+", "", folded(text)) or text


def are_names(cells: list[str]) -> bool:
    """Returns whether each cell could name a column or a class: it is short, and no number."""
    return all(
        len(cell) <= 40
        and len(cell.split()) <= 4
        and not cell.endswith((".", "!", "。", "？"))
        and as_number(cell) is None
        for cell in cells
    )


def are_numbers(cells: list[str]) -> bool:
    """Returns whether most cells are numbers, so that a stray `N/A` does not change the answer."""
    return sum(as_number(cell) is not None for cell in cells) > len(cells) / 2


def are_classes(cells: list[str]) -> bool:
    """Returns whether the cells are a few short names that repeat."""
    return 0 < len(set(cells)) <= min(max(2, len(cells) // 3), 20) and are_names(cells)


def are_ids(cells: list[str]) -> bool:
    """Returns whether no value repeats, and none is a fraction as a score would be."""
    are_distinct = len(set(cells)) == len(cells) > 2
    return are_distinct and not any((as_number(cell) or 0) % 1 for cell in cells)


def folded(text: str) -> str:
    """Normalises the case, character width and spacing of `text`."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def caseless(text: str) -> str:
    """Applies Unicode's NFKC_Casefold, which also removes invisible characters."""
    text = unicodedata.normalize("NFKC", INVISIBLE.sub("", text))
    return unicodedata.normalize("NFKC", text.casefold())


def quoted(text: str, limit: int = 30) -> str:
    """Returns `text` in quotes for a message, cut to `limit` characters."""
    return repr(text if len(text) <= limit else text[:limit] + "...")
