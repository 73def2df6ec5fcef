"""Finds the columns that a flag names, and asks for a flag where a guess would be needed."""

from typing import NoReturn

from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.formats.cells import as_name, quoted
from kmatch.tables.table import Table

Side = tuple[int, ...]  # The positions of a text's columns, from 0. A record has several.


def find_flagged(table: Table, role: str, flag: str) -> int:
    """Returns the one column with this name, or at this position from 1."""
    matches = _matches(table, flag)
    if len(matches) != 1:
        ask(table, f"{len(matches) or 'no'} columns match `{role}_column={flag}`", role)
    return matches[0]


def find_flagged_side(table: Table, role: str, flag: str) -> Side:
    """Returns the columns that `flag` lists with commas, unless one column has that very name."""
    names = records.names_in(flag)
    if flag in table.names or len(names) < 2:
        return (find_flagged(table, role, flag if flag in table.names or not names else names[0]),)
    side = tuple(at for name in names for at in find_flagged_side(table, role, name))
    if len(set(side)) < len(side):
        ask(table, f"`{role}_column={flag}` names a column twice", role)
    return within_limit(table, role, side)


def within_limit(table: Table, role: str, side: Side) -> Side:
    if len(side) > records.MOST_COLUMNS:
        ask(table, f"a record has at most {records.MOST_COLUMNS} columns, not {len(side)}", role)
    return side


def columns_named(table: Table, names: list[str]) -> Side:
    """Returns the column for each of `names`, or nothing unless each names exactly one."""
    matches = [_matches(table, name, by_position=False) for name in names]
    return tuple(at for (at,) in matches) if all(len(each) == 1 for each in matches) else ()


def name_of(table: Table, side: Side) -> str:
    return records.joined(table.names[at] for at in side)


def not_used(names: list[str]) -> str:
    """Returns the end of a line on the columns, which names those that were left out."""
    shown = ", ".join([*(name[:40] for name in names[:20]), *["..."] * (len(names) > 20)])
    return f". Not used: {shown}" if names else ""


def ask(table: Table, problem: str, *roles: str, other_way: str = "") -> NoReturn:
    raise UserError(f"{question(table, problem, *roles)}\n{other_way}".rstrip())


def question(table: Table, problem: str, *roles: str) -> str:
    """Returns a message that states the problem and lists the columns to choose from."""
    example = table.sample[0] if table.sample else [""] * len(table.names)
    columns = [
        f"  {at + 1}. {name[:40] + ': ' if table.has_header else ''}{quoted(example[at])}"
        for at, name in enumerate(table.names[:30])
    ]
    flags = " and ".join(f"`{role}_column`" for role in roles)
    heading = f"{table.origin}: {problem}. Pass {flags} with a name or a position from:"
    return "\n".join([heading, *columns])


def _matches(table: Table, flag: str, by_position: bool = True) -> list[int]:
    if by_position and flag.isdecimal() and 1 <= int(flag) <= len(table.names):
        return [int(flag) - 1]
    exact = [at for at, name in enumerate(table.names) if name == flag]
    return exact or [at for at, name in enumerate(table.names) if as_name(name) == as_name(flag)]
