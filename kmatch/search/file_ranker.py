"""Ranking an FAQ for each query in a file, and writing the results as a table."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from kmatch.formats.paths import find_one_file
from kmatch.search.candidates import CandidatesFile
from kmatch.search.faq import FAQ
from kmatch.settings.stages import RankSettings
from kmatch.tables import writing
from kmatch.tables.column_names import QUERIES
from kmatch.tables.text_column import TextColumn

_RANK_COLUMNS = {"answered": bool, "rank": int, "score": float, "candidate_row": int}
_QUERIES_PER_STEP = 2048


class FileRanker:
    """Reads the queries and the candidates of the rank stage, and writes its output.

    The constructor checks the paths and the columns, so a mistake shows before a model loads.
    `columns` are the model's training columns, which are the likeliest names in both files.
    """

    def __init__(self, settings: RankSettings, columns: Mapping[str, str]) -> None:
        source = find_one_file(settings.input_file, "input_file")
        likely = [columns["text_a"], *QUERIES]
        self._queries = TextColumn(source, settings.reading, "query", settings.query_column, likely)
        self.candidates = CandidatesFile(settings, settings.reading, columns)
        inputs = [source, self.candidates.path]
        self._output = writing.checked_output(settings.output_file, "output_file", inputs)
        self._answered: list[bool] = []

    def write(self, faq: FAQ) -> str:
        """Answers every query from `faq` and writes the table. Returns a summary to print."""
        queries, candidates = self._queries, self.candidates.column
        taken = {*queries.names, *_RANK_COLUMNS}
        carried = [f"candidate_{name}" if name in taken else name for name in candidates.names]
        writing.write_table(
            self._output,
            writing.distinct_names(queries.names, [*_RANK_COLUMNS, *carried]),
            self._ranked_rows(faq),
            types=lambda: [*queries.types(), *_RANK_COLUMNS.values(), *candidates.types()],
        )
        return (
            f"Answered {sum(self._answered):,} of {len(self._answered):,} queries: {self._output}"
        )

    def _ranked_rows(self, faq: FAQ) -> Iterator[list[Any]]:
        """Yields a row for each ranked candidate, or one row for a query with no answer."""
        entries = [cells for _, cells in self.candidates.column.rows()]
        rows = self._queries.rows()
        while chunk := list(itertools.islice(rows, _QUERIES_PER_STEP)):
            answers = faq.answers(text for text, _ in chunk)
            for (_, cells), (answered, ranked) in zip(chunk, answers, strict=True):
                self._answered.append(answered)
                if not answered:
                    best_score = ranked[0].score if ranked else None
                    yield [*cells, False, None, best_score, None, *[None] * len(entries[0])]
                for rank, (row, _, score) in enumerate(ranked if answered else (), 1):
                    yield [*cells, True, rank, score, row, *entries[row]]
