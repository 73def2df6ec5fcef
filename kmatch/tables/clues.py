"""Infers a column's role from its cells, where its name does not settle it.

Each function takes whole columns as lists of text, with one cell for each row.
"""

import collections
import itertools
from collections.abc import Collection, Sequence

from kmatch.formats.cells import are_classes, are_names, as_number
from kmatch.tables.label_words import FALSE, MATCHES, TRUE, label_key

Cells = Sequence[str]

_HIGHEST_GRADE = 10
_QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")


def are_verdicts(cells: Cells, positive_label: str | None = None) -> bool:
    """Returns whether the cells say yes or no, or are class names of which one means a match."""
    values = set(filter(None, cells))
    keys = set(map(label_key, values))
    if keys and (keys <= TRUE | FALSE or keys == {1.0, -1.0}):
        return True
    matches = {*MATCHES, label_key(positive_label)} if positive_label else MATCHES
    words = [value for value in values if as_number(value) is None]
    return not keys.isdisjoint(matches) and are_names(words)


def says_no(cell: str) -> bool:
    return label_key(cell) in FALSE


def are_grades(cells: Cells) -> bool:
    """Returns whether the cells are small whole numbers, as on a rating scale."""
    numbers = {as_number(cell) for cell in cells if cell}
    return bool(numbers) and numbers <= set(range(-1, _HIGHEST_GRADE + 1))


def are_sentences(cells: Cells) -> bool:
    """Returns whether the cells hold running text, and not numbers, ids or a few class names."""
    filled = list(filter(None, cells))
    has_spaces = sum(" " in cell or not cell.isascii() for cell in filled) > len(filled) / 2
    return has_spaces and not are_classes(filled)


def is_fixed_by(cells: Cells, keys: Cells) -> bool:
    """Returns whether most rows share their key with another row, and such rows always agree."""
    lists = _repeated(cells, keys)
    return _cover_most(lists, cells) and all(len(set(values)) == 1 for values in lists)


def varies_within(cells: Cells, keys: Cells) -> bool:
    """Returns whether some rows that share a key have different cells."""
    return any(len(set(values)) > 1 for values in _repeated(cells, keys))


def are_positions(cells: Cells, queries: Cells) -> bool:
    """Returns whether the cells number each query's candidates, as a search engine's ranks do."""

    def are_numbered(values: list[str]) -> bool:
        numbers = [as_number(value) or 0 for value in values]
        # Two candidates labelled 1 and 0 are ordinary labels, so their order has to tell.
        numbers = sorted(numbers) if len(numbers) > 2 else numbers
        return any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))

    lists = _repeated(cells, queries)
    return _cover_most(lists, cells) and all(map(are_numbered, lists))


def query_evidence(first: Cells, second: Cells) -> int:
    """Returns 1 if `first` looks like the queries, -1 if `second` does, and 0 if neither does.

    Queries are questions where candidates are not. Failing that, a query stays the same from row
    to row while its candidates change.
    """

    def asking(cells: Cells) -> float:
        return sum(cell.endswith(_QUESTION_MARKS) for cell in cells) / max(len(cells), 1)

    def staying(cells: Cells) -> float:
        return sum(a == b for a, b in itertools.pairwise(cells)) / max(len(cells), 1)

    for share in (asking, staying):
        a, b = share(first), share(second)
        if max(a, b) >= 0.3 and max(a, b) > 4 * min(a, b):
            return 1 if a > b else -1
    return 0


def _repeated(cells: Cells, keys: Cells) -> list[list[str]]:
    """Groups the filled cells by key, and returns the groups that have more than one cell."""
    by_key = collections.defaultdict(list)
    for cell, key in zip(cells, keys, strict=True):
        if cell and key:
            by_key[key].append(cell)
    return [values for values in by_key.values() if len(values) > 1]


def _cover_most(lists: Collection[list[str]], cells: Cells) -> bool:
    return len(lists) > 1 and sum(map(len, lists)) > len(cells) / 2
