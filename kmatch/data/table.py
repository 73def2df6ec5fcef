"""Finding the table in a file, and which of its columns hold the texts, label and group."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from kmatch.data import column_names as known
from kmatch.data.cells import are_classes, are_ids, are_names, are_numbers, as_name, as_text, quoted
from kmatch.data.files import Record
from kmatch.data.formats import Grid, read_grid
from kmatch.errors import UserError
from kmatch.settings.data import FileSettings

ROLES = ("text_a", "text_b", "label", "group")
SAMPLE_ROWS = 500
UNNAMED = "column_"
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

    def rows(
        self, skip: Callable[[int, str], object] = lambda *_: None, keep_blank: bool = False
    ) -> Iterator[Record]:
        """Yields each row of data. `skip` is told the line of any other row, and why.

        A row has a cell for each column. It has more only if the extra ones are not all blank.
        With `keep_blank` a row of blank cells is data, though an empty line still is not.
        """
        width = len(self.names)
        header = {at: name for at, name in enumerate(self.names) if not name.startswith(UNNAMED)}
        last_name = self.names[max(header, default=0)]
        for line, cells in self.records:
            if not any(map(as_text, cells)) and not (keep_blank and len(cells) > 1):
                skip(line, EMPTY_ROW)
            elif line < self.first_line:
                skip(line, ABOVE_TABLE)
            elif header and last_name in cells and _repeats(header, cells):
                skip(line, REPEATED_HEADER)
            elif len(cells) == width or any(map(as_text, cells[width:])):
                yield line, cells
            else:
                yield line, cells[:width] + [""] * (width - len(cells))

    def require_width(self, line: int, cells: list[Any]) -> None:
        """Extra cells mean a shifted row."""
        if len(cells) > len(self.names):
            raise UserError(
                f"{self.path}, line {line}: expected {len(self.names)} cells but found "
                f"{len(cells)}. Put quotes around a text that holds the separator."
            )


def _repeats(header: dict[int, str], cells: list[Any]) -> bool:
    """As where files were joined. `as_name` sees past the second one's byte-order mark."""
    names = dict(enumerate(as_name(as_text(cell)) for cell in cells))
    return all(names.get(at) == as_name(name) for at, name in header.items())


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


def open_table(
    path: Path, settings: FileSettings, run_columns: Iterable[str] = (), grid: Grid | None = None
) -> Table:
    """Finds the first row and the header. Names that a run was trained on help to spot it."""
    grid = grid or read_grid(path, settings)
    head: list[Record] = []
    filled: list[tuple[int, list[str]]] = []
    for line, cells in grid.records:
        head.append((line, cells))
        if any(texts := [as_text(cell) for cell in cells]):
            filled.append((line, texts))
        if len(filled) == SAMPLE_ROWS:
            break
    if not filled:
        raise UserError(f"{path} is empty: expected rows of text.")
    rows = [texts for _, texts in filled]
    if grid.names is not None:
        return Table(path, grid.names, True, rows, itertools.chain(head, grid.records))

    flags = filter(None, (getattr(settings, f"{role}_column") for role in ROLES))
    expected = known.ALL | {
        as_name(name) for name in (*flags, *run_columns) if not name.isdecimal()
    }
    start = _count_title_rows(rows, expected, settings.header)
    first_line, first, below = filled[start][0], rows[start], rows[start + 1 :]
    has_header = settings.header == "yes" or (
        settings.header == "auto"
        and _is_header(first, below, expected, f"{path}, line {first_line}")
    )
    if has_header:
        head = [record for record in head if record[0] != first_line]
    width = len(first) if has_header else statistics.mode(map(len, rows[start:]))
    names = [(has_header and first[at]) or f"{UNNAMED}{at + 1}" for at in range(width)]
    sample = [(row + [""] * width)[:width] for row in rows[start + has_header :]]
    return Table(path, names, has_header, sample, itertools.chain(head, grid.records), first_line)


def _count_title_rows(rows: list[list[str]], expected: frozenset[str], header: str) -> int:
    """Titles and notes come before a row of known names, or fill fewer cells than the table."""
    sizes = [sum(map(bool, row)) for row in rows]
    usual = max(statistics.multimode(sizes))
    first_full = next(at for at, size in enumerate(sizes) if size >= usual)
    for at, row in enumerate(rows[: first_full + 5] if header != "no" else []):
        if len(expected.intersection(map(as_name, row))) >= (2 if at <= first_full else 3):
            return at
    row = rows[first_full]
    if header != "no" and _could_be_header(row, rows[first_full + 1 :]):
        return first_full
    # With no header to mark the start, a row as wide as the rest is data with a blank cell.
    return next(
        at
        for at, size in enumerate(sizes)
        if size > 2 or (len(rows[at]) >= len(row) and size >= min(2, usual - 1))
    )


def _is_header(first: list[str], below: list[list[str]], expected: frozenset[str], at: str) -> bool:
    known_names = len(expected.intersection(map(as_name, first)))
    numbered = len(first) > 1 and first == [str(position) for position in range(len(first))]
    if numbered or known_names >= 2:  # pandas numbers unnamed columns.
        return True
    if not _could_be_header(first, below):
        return False
    below = [row for row in below if row != first]
    columns = [list(filter(None, cells)) for cells in itertools.zip_longest(*below)]
    if known_names or any(
        top and are_numbers(cells) for top, cells in zip(first, columns, strict=False)
    ):
        return True
    stands_out = below and not any(are_names(row) for row in below)
    has_classes = len(below) > 2 and any(map(are_classes, columns))
    if stands_out and (has_classes or " " not in "".join(first)):
        return True
    raise UserError(
        f"{at}: cannot tell whether this row is a header or data: "
        f"{', '.join(map(quoted, first[:8]))}. Pass --header=yes or --header=no."
    )


def _could_be_header(first: list[str], below: list[list[str]]) -> bool:
    """A header holds names, and no name turns up again as a value in its column."""
    others = (row for row in below if row != first)
    return are_names(first) and not any(
        top and top == cell for row in others for top, cell in zip(first, row, strict=False)
    )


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
