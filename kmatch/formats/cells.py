"""What a cell says (its text, its number, the name it spells) and what a few cells look like."""

import dataclasses
import math
import re
import unicodedata
from typing import Any

from kmatch.errors import UserError

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.ASCII)
_LONGEST_NUMBER = 40


@dataclasses.dataclass(frozen=True)
class UncomputedFormula:
    """A workbook's formula that has no stored value. It is an error only in a column in use."""

    where: str
    formula: str


@dataclasses.dataclass(frozen=True)
class ArrowValue:
    """A Parquet value that Python has no type for, such as a time in nanoseconds."""

    scalar: Any
    text: str

    def __str__(self) -> str:
        return self.text


def as_text(cell: Any) -> str:
    """A cell of any format as text, without outer spaces. A missing value is blank."""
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
    """`as_text` for a cell whose column may not be in use, so that it never raises."""
    return cell.formula if isinstance(cell, UncomputedFormula) else as_text(cell)


def as_number(text: str) -> float | None:
    """The finite number that `text` spells, with a decimal point or a decimal comma."""
    text = folded(text).replace("\N{MINUS SIGN}", "-")
    if len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else None


def as_name(text: str) -> str:
    """One form for `Question ID`, `question_id` and `questionId`."""
    return re.sub(r"[\W_]+", "", folded(text)) or text


def are_names(cells: list[str]) -> bool:
    """Whether each cell could name a column or a class, as a sentence or a number could not."""
    return all(
        len(cell) <= 40
        and len(cell.split()) <= 4
        and not cell.endswith((".", "!", "。", "？"))
        and as_number(cell) is None
        for cell in cells
    )


def are_numbers(cells: list[str]) -> bool:
    """Whether most are: a stray `N/A` does not make a column of words."""
    return sum(as_number(cell) is not None for cell in cells) > len(cells) / 2


def are_classes(cells: list[str]) -> bool:
    """Whether a few short names repeat."""
    return 0 < len(set(cells)) <= min(max(2, len(cells) // 3), 20) and are_names(cells)


def are_ids(cells: list[str]) -> bool:
    """Whether no value repeats, and none is a fraction as a score would be."""
    are_distinct = len(set(cells)) == len(cells) > 2
    return are_distinct and not any((as_number(cell) or 0) % 1 for cell in cells)


def folded(text: str) -> str:
    """`text` without the differences that a reader would not notice: case, width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def quoted(text: str, limit: int = 30) -> str:
    """`text` as it appears in a message."""
    return repr(text if len(text) <= limit else text[:limit] + "...")
