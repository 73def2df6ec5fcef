"""Spells a record, which is several cells of one row, as a single text: `title | brand | price`.

Everything downstream of reading handles texts, so a record travels as one. A model's metadata
names a record's columns in the same way.
"""

import csv
import io
import re
from collections.abc import Iterable

BAR = "|"
SEPARATOR = f" {BAR} "
MOST_COLUMNS = 32


def joined(cells: Iterable[str]) -> str:
    """Returns the record's text, which is blank if every cell is. A single cell stays as it is."""
    cells = list(cells)
    if len(cells) == 1:
        return cells[0]
    cells = [cell.replace(BAR, " ").strip() for cell in cells]
    return SEPARATOR.join(cells).strip() if any(cells) else ""


def cells_of(text: str, count: int) -> list[str]:
    """Undoes `joined` for a record of `count` columns. Cells that the text lacks are blank."""
    cells = [cell.strip() for cell in text.split(BAR)] if count > 1 else [text]
    return (cells + [""] * count)[:count]


def names_of(column: str) -> list[str]:
    """Returns the names in a model's name for one side, which are several for a record."""
    return column.split(SEPARATOR)


def shared_columns(text_a: str, text_b: str) -> int:
    """Returns how many columns two sides can be compared by, given their names. It may be 0."""
    count = len(names_of(text_a))
    return count if 1 < count == len(names_of(text_b)) else 0


def input_names(columns: dict[str, str]) -> list[str]:
    """Names the `records` signature's inputs after the columns, or else `a_1`, `a_2` and so on."""
    a, b = (names_of(columns[side]) for side in ("text_a", "text_b"))
    names = [re.sub(r"[ .-]", "_", name).lower() for name in a + b]
    # Over REST, a name that ends in `_bytes` would be read as base64.
    are_plain = all(re.fullmatch(r"[a-z][a-z0-9_]*(?<!_bytes)", name) for name in names)
    if are_plain and len(set(names)) == len(names):
        return names
    return [f"{side}_{n + 1}" for side, own in (("a", a), ("b", b)) for n in range(len(own))]


def as_flag(names: Iterable[object]) -> str:
    """Returns the value of a column flag that names all these columns."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def names_in(flag: str) -> list[str]:
    """Splits the value of a column flag at its commas. Quotes keep a comma within a name."""
    return [name.strip() for name in next(csv.reader([flag.replace("\n", " ")]), [])]
