"""Finds the columns that make up a record, in a table of records or of pairs of them."""

import re
from collections.abc import Mapping

from kmatch.formats import records
from kmatch.formats.cells import are_numbers, as_name
from kmatch.settings.data import FileSettings
from kmatch.tables import column_names as known
from kmatch.tables.flagged import Side, ask, columns_named, find_flagged_side, within_limit
from kmatch.tables.table import ROLES, UNNAMED, Table

_ENDINGS = (("a", "b"), ("1", "2"), ("left", "right"), ("l", "r"), ("x", "y"))
_OPENINGS = (("left", "right"), ("ltable", "rtable"), ("a", "b"), ("l", "r"))
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+")
_ROW_NAMES = re.compile(r"row(id|no|num|number)?|[qps]id|uu?id|guid|pk|idx|unnamed0|recno|#")
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|[0-9a-f]{24}", re.IGNORECASE)
_BOOKKEEPING = re.compile(
    r"(date|last)?(created|updated|modified|imported|inserted|added|signup|signedup|registered"
    r"|registration|joined|join|login|seen)(at|on|by|date|time)?|(member|customer)since"
    r"|timestamp|source|(kmatch)*cluster(size)?|split|fold|lang|language|annotator|rater"
)
_LONGEST_ROW_NUMBER = 6


def is_row_id(table: Table, at: int) -> bool:
    """Returns whether a column only numbers the rows. A phone or model number does not."""
    name, cells = table.names[at], [row[at] for row in table.sample]
    if known.is_id(name) or _ROW_NAMES.fullmatch(as_name(name)):
        return True
    if cells and all(map(_UUID.fullmatch, cells)):
        return True
    if len(cells) < 2 or not all(c.isdecimal() and len(c) <= _LONGEST_ROW_NUMBER for c in cells):
        return False
    # Rows are numbered from 0 or 1, though some may have been sorted or removed since.
    numbers = set(map(int, cells))
    return len(numbers) == len(cells) and min(numbers) < len(cells) > max(numbers) / 2


def describing_columns(table: Table, role: str) -> Side:
    """Returns the columns that say what a row is about: all but row ids and bookkeeping."""
    side = tuple(at for at in range(len(table.names)) if _describes(table, at, table.names[at]))
    if not side and len(table.names) > 1:
        ask(table, "no column seems to describe the rows", role)
    return within_limit(table, role, side or (0,))


def trained_columns(table: Table, trained_name: str) -> Side:
    """Returns the columns of a model's side, named as in training or without `_a` or `_b`."""
    names = records.names_of(trained_name)
    if not table.has_header or names[0].startswith(UNNAMED):
        return ()
    stems = [(_stem_and_side(name) or [name])[0] for name in names]
    for wanted in ([trained_name] if trained_name in table.names else [], names, stems):
        if side := columns_named(table, wanted):
            return side
    return ()


def paired_columns(table: Table) -> dict[str, Side]:
    """Returns the two sides if several names come in pairs, such as `title_a` and `title_b`."""
    by_stem: dict[str, dict[int, int]] = {}
    for at, name in enumerate(table.names if table.has_header else ()):
        if found := _stem_and_side(name):
            by_stem.setdefault(found[0], {})[found[1]] = at
    pairs = [
        (sides[0], sides[1])
        for stem, sides in by_stem.items()
        if len(sides) == 2
        and not known.is_negative(stem)
        and not known.mentions_label(stem)
        and all(_describes(table, at, stem) for at in sides.values())
    ]
    paired = {at for pair in pairs for at in pair}
    others = {as_name(name) for at, name in enumerate(table.names) if at not in paired}
    has_own_query = not others.isdisjoint((*known.QUERIES, "premise", "anchor"))
    are_figures = all(are_numbers([row[a] for row in table.sample if row[a]]) for a, _ in pairs)
    if len(pairs) < 2 or has_own_query or are_figures:
        return {}
    sides = zip(ROLES, zip(*pairs, strict=True), strict=False)
    return {role: within_limit(table, role, side) for role, side in sides}


def find_records(
    table: Table, settings: FileSettings, preferred: Mapping[str, str]
) -> dict[str, Side]:
    """Returns the columns of each side that is a record: by flag, as in training, or by pairing."""
    flags = {role: getattr(settings, f"{role}_column") for role in ROLES[:2]}
    if not any(flags.values()) and not preferred:
        return paired_columns(table) if getattr(settings, "paired_columns", True) else {}
    found = {}
    for role, flag in flags.items():
        trained = records.names_of(preferred.get(role, ""))
        side = find_flagged_side(table, role, flag) if flag else columns_named(table, trained)
        is_whole = preferred.get(role) in table.names or (role in table.names and not flag)
        if len(trained) > 1 and len(side) != len(trained) and not is_whole:
            side = paired_columns(table).get(role, ()) if not flag else ()
            if len(side) != len(trained) or _stems(table, side) != list(map(_stem, trained)):
                ask(table, f"{role} needs the columns {', '.join(trained)}, as in training", role)
        if len(side) > 1:
            found[role] = side
    return found


def _describes(table: Table, at: int, stem: str) -> bool:
    is_detail = _BOOKKEEPING.fullmatch(as_name(stem)) or _ROW_NAMES.fullmatch(as_name(stem))
    return not (is_detail or known.is_id(stem) or is_row_id(table, at))


def _stems(table: Table, side: Side) -> list[str]:
    return [_stem(table.names[at]) for at in side]


def _stem(name: str) -> str:
    return as_name((_stem_and_side(name) or [name])[0])


def _stem_and_side(name: str) -> tuple[str, int] | None:
    """Splits a name such as `title_b` or `left_title` into its stem and 0 or 1 for its side."""
    words = [word.lower() for word in _WORD.findall(name)]
    if len(words) > 1 and not name.startswith(UNNAMED):
        for markers, marker, stem in [
            *((each, words[0], words[1:]) for each in _OPENINGS[:2]),
            *((each, words[-1], words[:-1]) for each in _ENDINGS),
            *((each, words[0], words[1:]) for each in _OPENINGS[2:]),
        ]:
            if marker in markers:
                return "_".join(stem), markers.index(marker)
    return None
