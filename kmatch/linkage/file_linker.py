"""Reading the two tables that the link stage matches, and writing each row with its match."""

from collections.abc import Iterator
from typing import Any

from kmatch.formats.paths import find_one_file
from kmatch.linkage import label_sheet
from kmatch.linkage.column_pairing import paired_up
from kmatch.linkage.results import Links
from kmatch.settings.stages import LinkSettings
from kmatch.tables import writing
from kmatch.tables.in_memory import Records
from kmatch.tables.text_column import TextColumn

_LINK_COLUMNS = {"candidate_row": int, "score": float}


class FileLinker:
    """Reads the inputs of the link stage into `a` and `b`, and writes its outputs.

    The constructor checks the paths and the columns, so a mistake shows before a model loads.
    `likely` has the names that a trained model gives to each side.
    """

    def __init__(self, settings: LinkSettings, likely: list[list[str]]) -> None:
        self._settings, reading = settings, settings.reading
        paths = [find_one_file(getattr(settings, s), s) for s in ("input_file", "candidates_file")]
        self._output = writing.checked_output(settings.output_file, "output_file", paths)
        self._sheet = label_sheet.checked_sheet(settings, paths)
        writing.require_distinct({"output_file": self._output, "label_file": self._sheet})
        self._rows = TextColumn(paths[0], reading, "text", settings.text_column, likely[0], True)
        self._candidates = TextColumn(
            paths[1], reading, "candidate", settings.candidate_column, likely[1], True
        )
        tables = self._rows.records(), self._candidates.records()
        self.a, self.b = paired_up(*tables, settings, as_trained=bool(likely[0]))
        self._for_sheet = [self.a, self.b]
        if not all(
            {*own.names} <= {*read.names} for own, read in zip(self._for_sheet, tables, strict=True)
        ):
            # No model could find columns that were merged, so the sheet has each row as one text.
            self._for_sheet = [Records(["text"], table.texts) for table in tables]

    def write(self, links: Links) -> str:
        """Writes a row for each input row, and any sheet to label. Returns a summary to print."""
        own, candidates = self._rows, self._candidates
        taken = {*own.names, *_LINK_COLUMNS}
        carried = [f"candidate_{name}" if name in taken else name for name in candidates.names]
        writing.write_table(
            self._output,
            writing.distinct_names(own.names, [*_LINK_COLUMNS, *carried]),
            self._linked_rows(links),
            types=lambda: [*own.types(), *_LINK_COLUMNS.values(), *candidates.types()],
        )
        lines = [f"Found {links}: {self._output}"]
        if self._sheet:
            a, b = self._for_sheet
            lines.append(
                label_sheet.write_sheet(self._sheet, links.shortlisted, a, b, self._settings)
            )
        return "\n".join(lines)

    def _linked_rows(self, links: Links) -> Iterator[list[Any]]:
        entries = [cells for _, cells in self._candidates.rows()]
        no_match = [None] * (len(_LINK_COLUMNS) + len(self._candidates.names))
        found = zip(links.candidate_rows.tolist(), links.scores.tolist(), strict=True)
        for (_, cells), (row, score) in zip(self._rows.rows(), found, strict=True):
            yield [*cells, *(no_match if row < 0 else [row, score, *entries[row]])]
