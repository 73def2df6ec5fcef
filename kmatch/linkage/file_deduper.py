"""Reading the texts to deduplicate from a file, and writing their clusters and pairs."""

from pathlib import Path

import numpy as np

from kmatch.errors import UserError
from kmatch.formats.files import open_bytes
from kmatch.formats.grid import read_grid
from kmatch.formats.paths import find_one_file
from kmatch.linkage.duplicates import Duplicates
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import DedupeSettings
from kmatch.tables import writing
from kmatch.tables.text_column import TextColumn

_CLUSTER_COLUMNS = {"cluster": int, "cluster_size": int}
_PAIR_COLUMNS = {"row_a": int, "row_b": int, "text_a": str, "text_b": str, "score": float}


class FileDeduper:
    """Reads the `input_file` of the dedupe stage, and writes its outputs.

    The constructor checks the paths and reads `texts`, so a mistake shows before a model loads.
    """

    def __init__(self, settings: DedupeSettings) -> None:
        source = find_one_file(settings.input_file, "input_file")
        self._output = writing.checked_output(settings.output_file, "output_file", [source])
        self._pairs_output: Path | None = None
        if settings.pairs:
            name = settings.pairs_file or _default_pairs_file(self._output)
            self._pairs_output = writing.checked_output(name, "pairs_file", [source])
            if self._pairs_output.resolve() == self._output.resolve():
                raise UserError("`pairs_file` and `output_file` are one file. Pass two names.")
            if not settings.pairs_file:
                _require_no_foreign_file(self._pairs_output)
        self._column = TextColumn(source, settings.reading, "text", settings.text_column, ["text"])
        self.texts = self._column.texts()

    def write(self, found: Duplicates) -> str:
        """Writes each row with its cluster, and the pairs. Returns a summary to print."""
        sizes, column = np.bincount(found.clusters).tolist(), self._column
        numbered = zip(column.rows(), found.clusters.tolist(), strict=True)
        writing.write_table(
            self._output,
            writing.distinct_names(column.names, _CLUSTER_COLUMNS),
            ([*cells, number, sizes[number]] for (_, cells), number in numbered),
            types=lambda: [*column.types(), *_CLUSTER_COLUMNS.values()],
        )
        report = f"Found {found}.\nEach row with its cluster is in {self._output}"
        if not self._pairs_output:
            return report
        pairs = ([a, b, self.texts[a], self.texts[b], score] for a, b, score in found.pairs())
        writing.write_table(
            self._pairs_output, list(_PAIR_COLUMNS), pairs, lambda: [*_PAIR_COLUMNS.values()]
        )
        return f"{report}\nThe pairs, best first, are in {self._pairs_output}"


def _require_no_foreign_file(path: Path) -> None:
    """Refuses to replace anything but an earlier pairs file at a path the user did not name."""
    if path.exists() and not _is_pairs_file(path):
        raise UserError(
            f"The pairs would replace {path}, which dedupe did not write. Pass another "
            "`output_file`, a `pairs_file`, or `pairs=False`."
        )


def _is_pairs_file(path: Path) -> bool:
    """Returns whether the file is empty or has exactly the columns of a pairs file."""
    try:
        with open_bytes(path) as file:
            if file.read(8).split() in ([], [b"[", b"]"]):  # JSON with no pairs has no names.
                return True
        grid = read_grid(path, FileSettings(), frozenset(), may_be_list=False)
        _, first_row = next(iter(grid.records), (0, []))
    except UserError:
        return False
    return list(grid.names or first_row) == list(_PAIR_COLUMNS)


def _default_pairs_file(output: Path) -> str:
    """Returns the default pairs file, such as `clusters.pairs.csv.gz` for `clusters.csv.gz`."""
    extension = "".join(output.suffixes[-2 if output.suffix.lower() == ".gz" else -1 :])
    return f"{str(output).removesuffix(extension)}.pairs{extension}"
