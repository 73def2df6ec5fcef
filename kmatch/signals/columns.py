"""Compares two records column by column: texts by their spelling, and numbers as numbers."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
import regex

from kmatch.data.packing import Array
from kmatch.formats.records import cells_of
from kmatch.signals.evidence import SIGNALS, signals_of
from kmatch.signals.spelling import Spelling, readable_start, spell

_OF_TEXTS = (
    "cosine of 3-grams",
    "cosine of words",
    "the larger share of 4-grams",
    "the larger share of words",
    "share of numbers in common",
    "each has a number that the other lacks",
    "the longest code found in the other text",
    "both have an amount",
    "gap between the amounts",
)
# Stored blends have a weight for each of these, for each column in turn.
COLUMN_SIGNALS = (*_OF_TEXTS, "both are filled")

# A cell that is one number, once any of these marks are dropped. A comma may mark the decimals.
MARKS = r"[$€£¥%\t-\r ]"
THOUSANDS = r"[,.']([0-9]{3})"
GROUPED = r"[0-9]{1,3}([,'][0-9]{3})+(\.[0-9]+)?|[0-9]{1,3}(\.[0-9]{3})+,[0-9]+"
NUMBER = r"[0-9]{1,15}([.,][0-9]{1,9})?"

_MARKS, _THOUSANDS, _GROUPED, _NUMBER = map(regex.compile, (MARKS, THOUSANDS, GROUPED, NUMBER))


def spell_cells(texts: Sequence[str], columns: int) -> Spelling:
    """Returns the spelling of each cell of each record. A cell's amount is the number it holds."""
    cells = [cell for text in texts for cell in cells_of(readable_start(text), columns)]
    return spell(cells)._replace(amounts=np.array(list(map(_number, cells)), np.float32))


def column_signals(xp: ModuleType, cells: Spelling, rarities: Array, columns: int) -> Array:
    """Returns `float32[pairs, columns * len(COLUMN_SIGNALS)]`. A blank cell gives only zeros."""
    places = np.array([SIGNALS.index(name) for name in _OF_TEXTS], np.int32)
    signals = xp.take(signals_of(xp, cells, rarities), places, axis=1)
    a, b = xp.split(xp.array(cells.characters[:, :1] > 0, "float32"), 2)
    signals = xp.concatenate([signals * a * b, a * b], axis=1)
    return xp.reshape(signals, (-1, columns * len(COLUMN_SIGNALS)))


def _number(cell: str) -> float:
    digits = _MARKS.sub("", cell)
    digits = _THOUSANDS.sub(r"\1", digits) if _GROUPED.fullmatch(digits) else digits
    return float(digits.replace(",", ".")) if _NUMBER.fullmatch(digits) else 0.0
