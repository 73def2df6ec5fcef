"""Reading the records to deduplicate from a file, and writing their clusters and pairs."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.formats.cells import as_text
from kmatch.formats.files import open_bytes
from kmatch.formats.grid import read_grid
from kmatch.formats.paths import find_one_file
from kmatch.linkage import label_sheet
from kmatch.linkage.results import Duplicates
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import DedupeSettings
from kmatch.tables import writing
from kmatch.tables.text_column import TextColumn

_CLUSTER_COLUMNS = {"cluster": int, "cluster_size": int}
_PAIR_COLUMNS = {"row_a": int, "row_b": int, "text_a": str, "text_b": str, "score": float}
_LISTS = {"pairs": _PAIR_COLUMNS, "review": _PAIR_COLUMNS | {"reason": str}}


class FileDeduper:
    """Reads the inputs of the dedupe stage, and writes its outputs.

    The constructor checks the paths and reads the rows, so a mistake shows before a model loads.
    `likely` has the names that a trained model gives to the columns.

    Attributes:
        records: The rows of any `clusters_file`, followed by those of `input_file`.
        earlier: The cluster of each of the former.
    """

    def __init__(self, settings: DedupeSettings, likely: list[str]) -> None:
        self._settings, source = settings, find_one_file(settings.input_file, "input_file")
        self.earlier_file = None
        if settings.clusters_file is not None:
            self.earlier_file = find_one_file(settings.clusters_file, "clusters_file")
        inputs = list(filter(None, [source, self.earlier_file]))
        self.output = writing.checked_output(settings.output_file, "output_file", inputs)
        self._paths = {
            "output_file": self.output,
            **{f"{kind}_file": self._list_path(kind, inputs) for kind in _LISTS},
            "label_file": label_sheet.checked_sheet(settings, inputs),
        }
        if name := settings.deduplicated_file:
            self._paths["deduplicated_file"] = writing.checked_output(
                name, "deduplicated_file", inputs
            )
        writing.require_distinct(self._paths)
        self._column = TextColumn(
            source, settings.reading, "text", settings.text_column, likely, True
        )
        self.records, self.earlier = self._column.records(), list[int]()
        self._old = _EarlierClusters(self.earlier_file, self._column) if self.earlier_file else None
        if self._old:
            self.records.texts[:0], self.earlier = self._old.column.texts(), self._old.clusters

    def write(self, found: Duplicates) -> str:
        """Writes each row with its cluster, and the other outputs. Returns a summary to print."""
        clusters, names, texts = found.clusters.tolist(), self._column.names, self.records.texts
        sizes = collections.Counter(clusters)
        writing.write_table(
            self.output,
            writing.distinct_names(names, _CLUSTER_COLUMNS),
            ([*cells, n, sizes[n]] for cells, n in zip(self._rows(), clusters, strict=True)),
            types=lambda: [*self._types(), *_CLUSTER_COLUMNS.values()],
        )
        lines = [f"Found {found}.", f"Each row with its cluster is in {self.output}"]

        def write_list(kind: str, pairs: Iterable[tuple], line: str) -> None:
            if path := self._paths[f"{kind}_file"]:
                rows = ([a, b, texts[a], texts[b], *rest] for a, b, *rest in pairs)
                writing.write_table(
                    path, list(_LISTS[kind]), rows, lambda: [*_LISTS[kind].values()]
                )
                lines.append(f"{line} in {path}")

        write_list("pairs", found.pairs(), "The pairs, best first, are")
        write_list(
            "review",
            found.doubtful,
            f"{len(found.doubtful):,} doubtful pairs were kept apart, and are",
        )
        if path := self._paths.get("deduplicated_file"):
            kept = set(found.kept_rows.tolist())
            rows = (cells for row, cells in enumerate(self._rows()) if row in kept)
            writing.write_table(path, writing.distinct_names(names, ()), rows, self._types)
            lines.append(f"The first row of each cluster, {len(kept):,} in all, is in {path}")
        if path := self._paths["label_file"]:
            sheet = path, found.shortlisted, self.records, self.records, self._settings
            lines.append(label_sheet.write_sheet(*sheet))
        return "\n".join(lines)

    def _rows(self) -> Iterator[list[Any]]:
        new = (cells for _, cells in self._column.rows())
        return itertools.chain(self._old.rows() if self._old else (), new)

    def _types(self) -> list[Any]:
        types = self._column.types()
        old = self._old.arranged(self._old.column.types()) if self._old else types
        return [own if own == other else str for own, other in zip(types, old, strict=True)]

    def _list_path(self, kind: str, inputs: list[Path]) -> Path | None:
        """Returns where a list of pairs goes. Unasked, only an earlier such list is replaced."""
        setting = f"{kind}_file"
        if name := getattr(self._settings, setting):
            return writing.checked_output(name, setting, inputs)
        if not self._settings.pairs:
            return None
        path = writing.checked_output(_beside(self.output, kind), setting, inputs)
        if path.exists() and not _has_columns(path, list(_LISTS[kind])):
            raise UserError(
                f"The pairs would replace {path}, which dedupe did not write. Pass another "
                f"`output_file`, a `{setting}`, or `pairs=False`."
            )
        return path


class _EarlierClusters:
    """Reads an earlier output of dedupe, which must have the columns of the `new` rows."""

    def __init__(self, path: Path, new: TextColumn) -> None:
        own, reading = writing.distinct_names(new.names, ()), FileSettings(header="yes")
        used = records.as_flag(own[at] for at in new.side)
        self.column = TextColumn(
            path, reading, "text", own[new.side[0]] if len(new.side) == 1 else used
        )
        names = self.column.names
        added = [name for name in names if name not in own]
        numbered = [name for name in added if re.fullmatch("(kmatch_)*cluster", name)]
        if not numbered:
            raise UserError(f"{path} has no column 'cluster'. Pass an earlier `output_file`.")
        extra = [name for name in added if not re.fullmatch("(kmatch_)*cluster(_size)?", name)]
        if differing := extra + [name for name in own if name not in names]:
            raise UserError(
                f"Only one of {path} and {new.path} has {', '.join(map(repr, differing))}. Give "
                "both the same columns."
            )
        self._places, at = list(map(names.index, own)), names.index(numbered[-1])
        numbers = [as_text(cells[at]) for _, cells in self.column.rows()]
        for row, number in enumerate(numbers):
            if not re.fullmatch("[0-9]{1,15}", number):
                raise UserError(
                    f"{path}: row {row + 1} has the cluster {number!r}, not a whole number."
                )
        self.clusters = list(map(int, numbers))

    def arranged(self, cells: list[Any]) -> list[Any]:
        """Puts a row's cells in the order of the new rows' columns."""
        return [cells[at] for at in self._places]

    def rows(self) -> Iterator[list[Any]]:
        return (self.arranged(cells) for _, cells in self.column.rows())


def _has_columns(path: Path, names: list[str]) -> bool:
    """Returns whether the file is empty or has exactly these columns."""
    try:
        with open_bytes(path) as file:
            if file.read(8).split() in ([], [b"[", b"]"]):  # JSON with no pairs has no names.
                return True
        grid = read_grid(path, FileSettings(), frozenset(), may_be_list=False)
        _, first_row = next(iter(grid.records), (0, []))
    except UserError:
        return False
    return list(grid.names or first_row) == names


def _beside(output: Path, kind: str) -> str:
    """Returns a name such as `clusters.pairs.csv.gz` for `clusters.csv.gz`."""
    extension = "".join(output.suffixes[-2 if output.suffix.lower() == ".gz" else -1 :])
    return f"{str(output).removesuffix(extension)}.{kind}{extension}"
