"""Finding which of a table's columns hold the texts, the label and the group."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NoReturn

from kmatch.data import column_names as known
from kmatch.data.cells import are_classes, are_ids, are_numbers, as_name, quoted
from kmatch.data.table import ROLES, UNNAMED, Table
from kmatch.errors import UserError
from kmatch.settings.data import FileSettings


@dataclasses.dataclass(frozen=True)
class Columns:
    """The 0-based position of each role."""

    text_a: int
    text_b: int
    label: int | None = None
    group: int | None = None

    def named(self, table: Table) -> dict[str, str]:
        positions = dataclasses.asdict(self).items()
        return {role: table.names[at] for role, at in positions if at is not None}


def find_columns(
    table: Table,
    settings: FileSettings,
    *,
    labelled: bool = True,
    preferred: Mapping[str, str] | None = None,
) -> Columns:
    """Settles each role by its flag, else by its `preferred` name, a usual name or the content."""
    found: dict[str, int] = {}
    roles = ROLES if labelled else ROLES[:2]
    for role in roles:
        if flag := getattr(settings, f"{role}_column"):
            at = _find_flagged(table, role, flag)
            if at in found.values():
                _ask(table, f"--{role}_column={flag} already has another role", role)
            found[role] = at

    def free() -> list[int]:
        return [at for at in range(len(table.names)) if at not in found.values()]

    def settle(role: str, names: Sequence[str]) -> None:
        matches = [at for at in free() if as_name(table.names[at]) in names]
        if role in roles and role not in found and table.has_header and matches:
            if len(matches) > 1:
                _ask(table, f"more than one column could be {role}", role)
            found[role] = matches[0]

    for role, name in (preferred or {}).items():
        if not name.startswith(UNNAMED):
            settle(role, [as_name(name)])
    for role, names in known.in_order_of_trust(table.names):
        settle(role, names)

    # What names have not settled goes by the cells of the columns that are left.
    samples = {at: [row[at] for row in table.sample if row[at]] for at in free()}
    unclaimed = {at: c for at, c in samples.items() if c and not known.is_id(table.names[at])}
    if missing := [role for role in ROLES[:2] if role not in found]:
        texts = _likely_texts(unclaimed, len(missing))
        if len(texts) != len(missing):
            _ask(table, "cannot tell which columns hold the two texts", *missing)
        found.update(zip(missing, texts[::-1] if _came_b_first(preferred) else texts, strict=True))
    if labelled and "label" not in found:
        labels = [at for at in free() if at in unclaimed and not are_ids(unclaimed[at])]
        if len(labels) != 1:
            if not free():
                raise UserError(
                    f"{table.path} has two texts but no label column. Add one or, if all its pairs "
                    "match, let the mine stage find wrong answers for them."
                )
            _ask(table, "cannot tell which column holds the label", "label")
        found["label"] = labels[0]
    return Columns(**found)


def find_text_column(table: Table, role: str, flag: str | None, likely: Sequence[str]) -> int:
    """The column that `flag` names, else the first of the `likely` names, else the only text."""
    if flag:
        return _find_flagged(table, role, flag)
    for name in likely if table.has_header else ():
        if not name.startswith(UNNAMED) and as_name(name) in map(as_name, table.names):
            return _find_flagged(table, role, name)
    named = {at: name for at, name in enumerate(table.names) if not known.is_id(name)}
    samples = {at: [row[at] for row in table.sample if row[at]] for at in named}
    texts = _likely_texts({at: cells for at, cells in samples.items() if cells}, 1)
    if len(texts) != 1 and len(table.names) > 1:
        _ask(table, f"cannot tell which column holds the {role}", role)
    return texts[0] if texts else 0


def _came_b_first(preferred: Mapping[str, str] | None) -> bool:
    """Unnamed columns may since have moved, as when the label is gone. Their order still holds."""
    a, b = ((preferred or {}).get(role, "").removeprefix(UNNAMED) for role in ROLES[:2])
    return a.isdecimal() and b.isdecimal() and int(b) < int(a)


def _find_flagged(table: Table, role: str, flag: str) -> int:
    if flag.isdecimal() and 1 <= int(flag) <= len(table.names):
        return int(flag) - 1
    exact = [at for at, name in enumerate(table.names) if name == flag]
    matches = exact or [at for at, name in enumerate(table.names) if as_name(name) == as_name(flag)]
    if len(matches) != 1:
        _ask(table, f"{len(matches) or 'no'} columns match --{role}_column={flag}", role)
    return matches[0]


def _likely_texts(columns: dict[int, list[str]], wanted: int) -> list[int]:
    """The columns of words; if those are too many, the ones that do not look like labels."""
    texts = [at for at, cells in columns.items() if not are_numbers(cells)]
    return [at for at in texts if len(texts) <= wanted or not are_classes(columns[at])]


def _ask(table: Table, problem: str, *roles: str) -> NoReturn:
    example = table.sample[0] if table.sample else [""] * len(table.names)
    columns = [
        f"  {at + 1}. {name[:40] + ': ' if table.has_header else ''}{quoted(example[at])}"
        for at, name in enumerate(table.names[:30])
    ]
    flags = " and ".join(f"--{role}_column" for role in roles)
    heading = f"{table.path}: {problem}. Pass {flags} with a name or a position from:"
    raise UserError("\n".join([heading, *columns]))
