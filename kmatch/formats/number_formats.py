"""Interprets a workbook's number by its cell's format, as a date, an id or a quantity."""

import datetime
import functools
import re
from typing import Any

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.', re.DOTALL)
_CONDITION = re.compile(r"\[<=(\d+)\]([^;]*);(.*)")  # As Excel's phone and postal formats have.


def formatted(number: float, number_format: str, epoch: datetime.datetime) -> Any:
    """Returns a date or time, an id's text as the sheet shows it (`00007`), or else the number.

    A quantity keeps its exact value, since rounding it or adding `%` or `$` would spoil a label.
    """
    if _is_date(number_format):
        try:
            moment = from_excel(number, epoch, timedelta=is_timedelta_format(number_format))
        except (OverflowError, ValueError):
            return number
        is_day = isinstance(moment, datetime.datetime) and number.is_integer()
        return moment.date() if is_day else moment
    if not number.is_integer():
        return number
    whole = int(number)
    if conditional := _CONDITION.match(number_format):
        number_format = conditional[2 if whole <= int(conditional[1]) else 3]
    mask = _id_mask(number_format)
    shown = _fill(mask, str(whole)) if mask and whole >= 0 else str(whole)
    return whole if shown == str(whole) else shown


_is_date = functools.lru_cache(is_date_format)


@functools.lru_cache
def _id_mask(number_format: str) -> list[str] | None:
    """Returns the tokens of a format that pads or groups digits, like `00000`, or else None."""
    tokens = _TOKEN.findall(number_format)
    tokens = tokens[: tokens.index(";")] if ";" in tokens else tokens
    places = [at for at, token in enumerate(tokens) if token in ("0", "#")]
    if not places or {".", ",", "%", "?", "E", "e"}.intersection(tokens):
        return None
    # `# ##0` only groups thousands.
    is_grouped = places[-1] - places[0] >= len(places) and tokens.count("0") != 1
    return tokens if tokens.count("0") > 1 or is_grouped else None


def _fill(mask: list[str], digits: str) -> str:
    """Fills the mask's places from the right. The first place takes all the digits that remain."""
    first_place = next(at for at, token in enumerate(mask) if token in ("0", "#"))
    pieces = []
    for at, token in reversed(list(enumerate(mask))):
        if token in ("0", "#"):
            cut = 0 if at == first_place else -1
            pieces.append(digits[cut:] or token.replace("#", ""))
            digits = digits[:cut]
        elif token[0] not in "[_*":  # Colours and padding show no text.
            pieces.append(token.removeprefix("\\").strip('"'))
    return "".join(reversed(pieces)).strip()
