"""What one cell says: its text, its number, or the column name that it spells."""

import math
import re
import unicodedata
from typing import Any

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.ASCII)
_LONGEST_NUMBER = 40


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
    return str(cell)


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


def folded(text: str) -> str:
    """`text` without the differences that a reader would not notice: case, width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def quoted(text: str, limit: int = 30) -> str:
    """`text` as it appears in a message."""
    return repr(text if len(text) <= limit else text[:limit] + "...")
