"""Reads the public tables of records, and scores clusters and links against their answers."""

import collections
import csv
import gzip
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Table(NamedTuple):
    rows: list[dict[str, str]]
    entities: list[str]  # Rows with the same entity stand for the same thing.

    def only(self, *columns: str) -> "Table":
        return self._replace(rows=[{name: row[name] for name in columns} for row in self.rows])

    def part(self, kept: Iterable[int]) -> "Table":
        pairs = [(self.rows[at], self.entities[at]) for at in kept]
        return Table(*map(list, zip(*pairs, strict=True)))


def read(path: Path) -> Table:
    """Reads a table whose first column is the answer."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        (_, *names), *rows = csv.reader(file)
    return Table([dict(zip(names, row[1:], strict=True)) for row in rows], [r[0] for r in rows])


def pair_f1(clusters: Sequence[int], entities: Sequence[str]) -> float:
    def pairs(keys: Iterable[Hashable]) -> int:
        return sum(size * (size - 1) // 2 for size in collections.Counter(keys).values())

    return 2 * pairs(zip(clusters, entities, strict=True)) / (pairs(clusters) + pairs(entities))


def lost(clusters: Sequence[int], entities: Sequence[str]) -> int:
    """Counts the things that vanish if only the first row of each cluster is kept."""
    firsts = dict(zip(clusters[::-1], entities[::-1], strict=True))
    return len(set(entities) - set(firsts.values()))


def link_scores(matches: np.ndarray, a: Table, b: Table) -> tuple[float, float]:
    """Returns the share of the rows of `a` that got a right match, and the F1 of the links."""
    right = sum(
        at >= 0 and b.entities[at] == own for own, at in zip(a.entities, matches, strict=True)
    )
    matchable = np.isin(a.entities, b.entities).sum()
    return right / len(matches), 2 * right / (matchable + (matches >= 0).sum())
