"""Finding the table in a file, and which of its columns hold the texts, label and group."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from kmatch.data import column_names as known
from kmatch.data.cells import as_name, as_number, as_text, quoted
from kmatch.data.files import Record
from kmatch.data.formats import read_grid
from kmatch.errors import UserError
from kmatch.settings.data import FileSettings

ROLES = ("text_a", "text_b", "label", "group")
SAMPLE_ROWS = 500
EMPTY_ROW, ABOVE_TABLE, REPEATED_HEADER = "empty row", "above the table", "repeated header"


@dataclasses.dataclass(frozen=True)
class Table:
    """A stream of rows with every column, to be read once."""

    path: Path
    names: list[str]  # `column_1` and so on where the file gives none.
    has_header: bool
    sample: list[list[str]]  # The first rows of data, as text.
    records: Iterator[Record]  # Every row but the header.
    first_line: int = 0

    def rows(self, skip: Callable[[int, str], object] = lambda *_: None) -> Iterator[Record]:
        """Yields each row of data. `skip` is told the line of any other row, and why.

        A row has a cell for each column. It has more only if the extra ones are not all blank.
        """
        width, last_name = len(self.names), self.names[-1]
        for line, cells in self.records:
            if not any(map(as_text, cells)):
                skip(line, EMPTY_ROW)
            elif line < self.first_line:
                skip(line, ABOVE_TABLE)
            elif last_name in cells and list(map(as_name, map(as_text, cells[1:width]))) == list(
                map(as_name, self.names[1:])
            ):
                skip(line, REPEATED_HEADER)
            elif len(cells) == width or any(map(as_text, cells[width:])):
                yield line, cells
            else:
                yield line, cells[:width] + [""] * (width - len(cells))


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


def open_table(path: Path, settings: FileSettings) -> Table:
    grid = read_grid(path, settings)
    head: list[Record] = []
    filled: list[tuple[int, list[str]]] = []
    for line, cells in grid.records:
        head.append((line, cells))
        if any(texts := [as_text(cell) for cell in cells]):
            filled.append((line, texts))
        if len(filled) == SAMPLE_ROWS:
            break
    if not filled:
        raise UserError(f"{path} is empty: expected a row for each pair of texts.")
    rows = [texts for _, texts in filled]
    if grid.names is not None:
        return Table(path, grid.names, True, rows, itertools.chain(head, grid.records))

    start = _count_title_rows(rows, settings)
    first_line, first, below = filled[start][0], rows[start], rows[start + 1 :]
    has_header = _is_header(first, below, settings, f"{path}, line {first_line}")
    if has_header:
        head = [record for record in head if record[0] != first_line]
    width = len(first) if has_header else statistics.mode(map(len, rows[start:]))
    names = [(has_header and first[at]) or f"column_{at + 1}" for at in range(width)]
    sample = [(row + [""] * width)[:width] for row in rows[start + has_header :]]
    return Table(path, names, has_header, sample, itertools.chain(head, grid.records), first_line)


def _count_title_rows(rows: list[list[str]], settings: FileSettings) -> int:
    """Titles and notes fill fewer cells than the table does."""
    sizes = [sum(map(bool, row)) for row in rows]
    usual = max(statistics.multimode(sizes))
    for at, row in enumerate(rows):
        if sizes[at] >= usual or _count_known_names(row, settings) >= 2:
            # With no header to mark the start, a row as wide as the rest is data with blanks.
            is_data = settings.header == "no" or not all(map(_is_name, filter(None, row)))
            wide = (above for above in range(at) if len(rows[above]) >= len(row))
            return next(wide, at) if is_data and not _count_known_names(row, settings) else at
    return 0


def _count_known_names(row: list[str], settings: FileSettings) -> int:
    flags = filter(None, (getattr(settings, f"{role}_column") for role in ROLES))
    names = known.ALL | {as_name(flag) for flag in flags if not flag.isdecimal()}
    return len(names.intersection(map(as_name, row)))


def _is_header(first: list[str], below: list[list[str]], settings: FileSettings, at: str) -> bool:
    if settings.header != "auto":
        return settings.header == "yes"
    numbered = len(first) > 1 and first == [str(position) for position in range(len(first))]
    if numbered or _count_known_names(first, settings) >= 2:  # pandas numbers unnamed columns.
        return True
    below = [row for row in below if row != first]
    columns = itertools.zip_longest(*below, fillvalue="")
    tops = [(top, set(cells) - {""}) for top, cells in zip(first, columns, strict=False) if top]
    if any(top in cells or as_number(top) is not None for top, cells in tops):
        return False
    if not all(map(_is_name, filter(None, first))):
        return False
    if _count_known_names(first, settings) or any(_are_numbers(cells) for _, cells in tops):
        return True
    if below and not any(all(map(_is_name, filter(None, row))) for row in below):
        return True
    raise UserError(
        f"{at}: cannot tell whether this row is a header or a pair: "
        f"{', '.join(map(quoted, first[:8]))}. Pass --header=yes or --header=no."
    )


def _is_name(text: str) -> bool:
    """Whether `text` could head a column, as a sentence or a number could not."""
    is_short = len(text) <= 40 and len(text.split()) <= 4
    return is_short and not text.endswith((".", "!", "。", "？")) and as_number(text) is None


def _are_numbers(cells: set[str]) -> bool:
    return sum(as_number(cell) is not None for cell in cells) > len(cells) / 2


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
        settle(role, [as_name(name)])
    for role, names in known.in_order_of_trust(table.names):
        settle(role, names)

    if missing := [role for role in ROLES[:2] if role not in found]:
        texts = _likely_texts(table, free(), len(missing))
        if len(texts) != len(missing):
            _ask(table, "cannot tell which columns hold the two texts", *missing)
        found.update(zip(missing, texts, strict=True))
    if labelled and "label" not in found:
        labels = _likely_labels(table, free())
        if len(labels) != 1:
            _ask(table, "cannot tell which column holds the label", "label")
        found["label"] = labels[0]
    return Columns(**found)


def _find_flagged(table: Table, role: str, flag: str) -> int:
    exact = [at for at, name in enumerate(table.names) if name == flag]
    if flag.isdecimal() and len(flag) < 9 and 1 <= int(flag) <= len(table.names):
        return int(flag) - 1
    matches = exact or [at for at, name in enumerate(table.names) if as_name(name) == as_name(flag)]
    if len(matches) != 1:
        _ask(table, f"{len(matches) or 'no'} columns match --{role}_column={flag}", role)
    return matches[0]


def _likely_texts(table: Table, free: list[int], wanted: int) -> list[int]:
    """The columns of words; if those are too many, the ones that do not look like labels."""
    cells = {at: [row[at] for row in table.sample if row[at]] for at in free}
    texts = [
        at
        for at in free
        if cells[at] and not _are_numbers(set(cells[at])) and not known.is_id(table.names[at])
    ]
    if len(texts) > wanted:
        return [at for at in texts if not _are_classes(cells[at])]
    return texts


def _are_classes(cells: list[str]) -> bool:
    values = set(cells)
    return len(values) <= max(2, len(cells) // 2) and all(
        value.isascii() and len(value.split()) <= 2 if len(values) > 5 else _is_name(value)
        for value in values
    )


def _likely_labels(table: Table, free: list[int]) -> list[int]:
    """The columns whose values repeat or are fractions, as ids and notes are not."""

    def is_likely(at: int) -> bool:
        cells = [row[at] for row in table.sample if row[at]]
        fractions = any((as_number(cell) or 0) % 1 for cell in cells)
        return bool(cells) and (fractions or len(set(cells)) < max(len(cells), 3))

    return [at for at in free if not known.is_id(table.names[at]) and is_likely(at)]


def _ask(table: Table, problem: str, *roles: str) -> NoReturn:
    example = table.sample[0] if table.sample else [""] * len(table.names)
    columns = [
        f"  {at + 1}. {name[:40] + ': ' if table.has_header else ''}{quoted(example[at])}"
        for at, name in enumerate(table.names[:30])
    ]
    flags = " and ".join(f"--{role}_column" for role in roles)
    heading = f"{table.path}: {problem}. Pass {flags} with a name or a position from:"
    raise UserError("\n".join([heading, *columns]))
