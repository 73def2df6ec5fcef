"""Reading the records to deduplicate from a file, and writing their clusters and pairs."""

import collections
from collections.abc import Iterable
from pathlib import Path

from kmatch.errors import UserError
from kmatch.formats.files import open_bytes
from kmatch.formats.grid import read_grid
from kmatch.formats.paths import find_one_file
from kmatch.linkage import label_sheet
from kmatch.linkage.earlier_clusters import EarlierClusters
from kmatch.linkage.results import Duplicates
from kmatch.linkage.unlabelled.conflicts import NUMBERS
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
        new = TextColumn(source, settings.reading, "text", settings.text_column, likely, True)
        self.records, self.earlier = new.records(), list[int]()
        self._table: TextColumn | EarlierClusters = new
        if self.earlier_file:
            self._table = old = EarlierClusters(self.earlier_file, new)
            self.records.texts[:0], self.earlier = old.texts, old.clusters

    def write(self, found: Duplicates) -> str:
        """Writes each row with its cluster, and the other outputs. Returns a summary to print."""
        clusters, names, texts = found.clusters.tolist(), self._table.names, self.records.texts
        sizes = collections.Counter(clusters)
        writing.write_table(
            self.output,
            writing.distinct_names(names, _CLUSTER_COLUMNS),
            (
                [*cells, n, sizes[n]]
                for (_, cells), n in zip(self._table.rows(), clusters, strict=True)
            ),
            types=lambda: [*self._table.types(), *_CLUSTER_COLUMNS.values()],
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
        reasons = collections.Counter(doubt.reason for doubt in found.doubtful)
        for reason, count in reasons.most_common(1) if len(self.records.names) > 1 else ():
            if reason.startswith(NUMBERS):
                lines.append(
                    f"In {count:,} of the doubtful pairs, {reason}. If that column may differ "
                    "between duplicates, leave it out with --text_column."
                )
        if path := self._paths.get("deduplicated_file"):
            kept = set(found.kept_rows.tolist())
            rows = (cells for row, (_, cells) in enumerate(self._table.rows()) if row in kept)
            writing.write_table(path, writing.distinct_names(names, ()), rows, self._table.types)
            lines.append(f"The first row of each cluster, {len(kept):,} in all, is in {path}")
        if path := self._paths["label_file"]:
            sheet = path, found.shortlisted, self.records, self.records, self._settings
            lines.append(label_sheet.write_sheet(*sheet))
        return "\n".join(lines)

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
