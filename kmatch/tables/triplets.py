"""Reads triplets: rows that hold a query, its right answer and one or more wrong answers."""

from collections.abc import Collection

from kmatch.formats.cells import are_numbers
from kmatch.tables import clues
from kmatch.tables import column_names as known
from kmatch.tables.flagged import Side
from kmatch.tables.rows import Row, listed_texts
from kmatch.tables.table import Table


def negative_columns(table: Table, taken: Collection[int]) -> tuple[int, ...]:
    """Returns the positions of the columns of wrong answers, other than those in `taken`."""
    return tuple(
        at
        for at, name in enumerate(table.names)
        if at not in taken and known.is_negative(name) and _may_hold_texts(table, at)
    )


def holds_triplets(table: Table, taken: Collection[int]) -> bool:
    """Returns whether the table has wrong answers beside two other columns of text.

    In `wrong_spelling,right_spelling,label`, the first column is only one side of a pair.
    """
    negatives = negative_columns(table, taken)
    others = [
        at
        for at, name in enumerate(table.names)
        if at in taken or (at not in negatives and not known.is_id(name))
    ]
    return bool(negatives) and sum(_may_hold_texts(table, at) for at in others) >= 2


def answers_in(table: Table, row: Row, columns: Collection[int | Side]) -> list[str]:
    """Returns the row's answers in `columns`, without blanks. A cell holds one, or a list."""
    return [text for at in columns for text in listed_texts(table, row, at) if text]


def _may_hold_texts(table: Table, at: int) -> bool:
    """A column that is blank in the first rows counts, since later rows may fill it."""
    cells = [row[at] for row in table.sample if row[at]]
    return not (are_numbers(cells) or clues.are_verdicts(cells))
