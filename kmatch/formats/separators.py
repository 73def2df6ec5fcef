"""Detects the separator of a text file, or that each line is one whole text."""

import collections
import contextlib
import csv
import itertools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.formats.cells import are_names, are_numbers, as_name, quoted
from kmatch.settings.data import SEPARATORS

_HEADER_LINES = 10  # How far down a header can be, below titles.


class _Split:
    """Holds a file's first lines as one separator splits them, and the evidence for it."""

    def __init__(self, lines: list[str], name: str, known_names: Collection[str]) -> None:
        self.name, self.separator = name, SEPARATORS[name]
        self._lines, self._known_names = lines, known_names
        self.rows = parse(lines, self.separator, skipinitialspace=self.separator != "\t")
        widths = collections.Counter(len(row) for row in self.rows if len(row) > 1)
        self.width = max(widths, key=lambda width: (widths[width], width), default=1)
        self.share = widths[self.width] / max(len(self.rows), 1)  # The share of the usual width.
        if self.separator == "\t":  # Texts seldom hold tabs, so ragged rows count too.
            readings = (self.rows, parse(lines, "\t", quoting=csv.QUOTE_NONE))
            shares = (sum(len(row) > 1 for row in rows) / len(rows) for rows in readings if rows)
            self.share = max(shares, default=0)

    def count_known_names(self, row: list[str]) -> int:
        return sum(as_name(cell) in self._known_names for cell in row)

    def has_known_header(self) -> bool:
        rows = self.rows[:_HEADER_LINES]
        return any(len(row) == self.width and self.count_known_names(row) > 1 for row in rows)

    def starts_with_names(self) -> bool:
        return len(self.rows[0]) == self.width and are_names(self.rows[0])

    def respects_quotes(self) -> bool:
        if self.separator == "\t":  # Many TSV files have no quoting.
            return True
        # The sample can end inside its last row.
        strict = parse(self._lines, self.separator, skipinitialspace=True, strict=True)
        return len(strict) >= max(len(self.rows) - 1, 1)

    def is_unlike_prose(self) -> bool:
        """Returns whether the separator is not spaced like punctuation, nor inside numbers."""

        def is_tight(left: str, right: str) -> bool:
            in_number = self.separator == "," and left[-1:].isdigit() and right[:1].isdigit()
            return not (right.startswith(" ") or in_number)

        rows = [row for row in parse(self._lines, self.separator) if len(row) > 1]
        tight = sum(any(itertools.starmap(is_tight, itertools.pairwise(row))) for row in rows)
        return tight > len(rows) / 2

    def has_column_of_numbers(self) -> bool:
        rows = (row for row in self.rows if len(row) == self.width)
        return any(are_numbers(list(column)) for column in zip(*rows, strict=True))


# What settles the choice between separators that both split the rows evenly, strongest first.
_EVIDENCE: tuple[Callable[[_Split], bool], ...] = (
    _Split.has_known_header,
    lambda split: split.separator == "\t" and split.share > 0.95,
    _Split.respects_quotes,
    _Split.is_unlike_prose,
    _Split.has_column_of_numbers,
    _Split.starts_with_names,
)


def find_separator(
    path: Path, lines: list[str], known_names: Collection[str], may_be_list: bool
) -> str:
    """Returns the separator of the file that starts with `lines`, or "" for a list of texts."""
    splits = [_Split(lines, name, known_names) for name in SEPARATORS if name != "none"]
    best_share = max(split.share for split in splits)
    if not best_share:
        return ""
    # A few damaged rows must not rule out the true separator.
    splits = [s for s in splits if s.share >= 0.8 * best_share or s.has_known_header()]
    for evidence in _EVIDENCE:
        splits = list(filter(evidence, splits)) or splits
    best_share = max(split.share for split in splits)
    splits = [split for split in splits if split.share == best_share]
    if may_be_list and all(_is_list(path, split) for split in splits):
        return ""
    if len(splits) > 1:
        raise _ambiguous(path, splits[0], [split.name for split in splits])
    return splits[0].separator


def _is_list(path: Path, split: _Split) -> bool:
    """Returns whether the separator is only punctuation inside the texts of a single column."""
    first = split.rows[0]
    top = next((row for row in split.rows[:_HEADER_LINES] if len(row) > 1), [])
    is_tight = split.separator == "\t" or split.is_unlike_prose()
    known_names = split.count_known_names(top) if are_names(top) else 0
    if known_names > 1 or (known_names and is_tight and (top is first or split.share > 0.5)):
        return False
    if len(first) == 1 and split.count_known_names(first):  # The heading of a single column.
        return True
    if sum(len(row) == 1 for row in split.rows) > len(split.rows) / 2:
        return True
    if is_tight and split.separator != "|":
        return False
    if split.has_column_of_numbers() and split.share > 0.5:
        return False
    if len(first) == 1 or split.share < 0.9 or len(split.rows) == 1:
        return True
    if split.starts_with_names() and (known_names or " " not in "".join(first).strip()):
        return False
    raise _ambiguous(path, split, [split.name, "none"])


def _ambiguous(path: Path, split: _Split, choices: list[str]) -> UserError:
    flags = " or ".join(f"`separator={name}`" for name in choices)
    meaning = ", which reads each line as one text" if "none" in choices else ""
    example = next((row for row in split.rows if len(row) > 1), split.rows[0])
    return UserError(
        f"{path}: cannot tell what separates the cells. Split at each {split.name}, a row would be "
        f"{', '.join(map(quoted, example[:8]))}. Pass {flags}{meaning}."
    )


def parse(lines: list[str], separator: str, **dialect: Any) -> list[list[str]]:
    """Returns the rows of a sample that are not blank."""
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):  # The real reading reports it, with its line.
        rows.extend(filter(any, csv.reader(lines, delimiter=separator, **dialect)))
    return rows
