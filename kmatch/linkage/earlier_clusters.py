"""Reads an earlier output of dedupe, whose clusters new rows are to join."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.formats.cells import as_text
from kmatch.settings.data import FileSettings
from kmatch.tables import writing
from kmatch.tables.table import open_table
from kmatch.tables.text_column import TextColumn

_CLUSTER, _ADDED = re.compile("(kmatch_)*cluster"), re.compile("(kmatch_)*cluster(_size)?")


class EarlierClusters:
    """Reads the file at `path`, which must have the columns of the `new` rows, in any order.

    Attributes:
        names: The user's own columns, in the earlier file's order.
        texts: Each row's record, made of the same columns as the new rows' are.
        clusters: Each row's cluster.
    """

    def __init__(self, path: Path, new: TextColumn) -> None:
        own, reading = writing.distinct_names(new.names, ()), FileSettings(header="yes")
        header = open_table(path, reading, own).names
        added = [name for name in header if name not in own and _ADDED.fullmatch(name)]
        if not (numbered := list(filter(_CLUSTER.fullmatch, added))):
            raise UserError(f"{path} has no column 'cluster'. Pass an earlier `output_file`.")
        self.names = [name for name in header if name not in added]
        if differing := sorted({*self.names} ^ {*own}):
            raise UserError(
                f"Only one of {path} and {new.path} has {', '.join(map(repr, differing))}. Give "
                "both the same columns."
            )
        self._old_places = list(map(header.index, self.names))
        self._new_places = list(map(own.index, self.names))
        used = records.as_flag(header.index(own[at]) + 1 for at in new.side)
        self._old, self._new = TextColumn(path, reading, "text", used), new
        at, self.texts, self.clusters = header.index(numbered[-1]), list[str](), list[int]()
        for row, (text, cells) in enumerate(self._old.rows(), 1):
            if not re.fullmatch("[0-9]{1,15}", number := as_text(cells[at])):
                raise UserError(
                    f"{path}: row {row} has the cluster {number!r}, not a whole number."
                )
            self.texts.append(text)
            self.clusters.append(int(number))

    def rows(self) -> Iterator[tuple[str, list[Any]]]:
        """Yields the text and the cells of each old row and then of each new one."""
        for column, places in ((self._old, self._old_places), (self._new, self._new_places)):
            yield from ((text, [cells[at] for at in places]) for text, cells in column.rows())

    def types(self) -> list[Any]:
        old, new = self._old.types(), self._new.types()
        places = zip(self._old_places, self._new_places, strict=True)
        return [old[a] if old[a] == new[b] else str for a, b in places]
