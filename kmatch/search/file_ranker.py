"""Ranking an FAQ for each query in a file, and writing the results as a table."""

import itertools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from kmatch.search.faq import FAQ
from kmatch.tables import writing
from kmatch.tables.text_column import TextColumn

RANK_COLUMNS = {"answered": bool, "rank": int, "score": float, "candidate_row": int}
_QUERIES_PER_STEP = 2048


def output_names(queries: list[str], added: Collection[str], candidates: list[str]) -> list[str]:
    """Returns the names of the query's columns, of those that rank adds, and of the candidate's."""
    carried = [f"candidate_{name}" if name in [*queries, *added] else name for name in candidates]
    return writing.distinct_names(queries, [*added, *carried])


def write_answers(queries: TextColumn, faq: FAQ, candidates: TextColumn, output: Path) -> str:
    """Writes a row for each ranked candidate, or one row for a query with no answer.

    Returns a summary to print.
    """
    outcomes: list[bool] = []

    def ranked_rows() -> Iterator[list[Any]]:
        entries, rows = [cells for _, cells in candidates.rows()], queries.rows()
        while chunk := list(itertools.islice(rows, _QUERIES_PER_STEP)):
            answers = faq.answers(text for text, _ in chunk)
            for (_, cells), (answered, ranked) in zip(chunk, answers, strict=True):
                outcomes.append(answered)
                if not answered:
                    best_score = ranked[0].score if ranked else None
                    yield [*cells, False, None, best_score, None, *[None] * len(entries[0])]
                for rank, (row, _, score) in enumerate(ranked if answered else (), 1):
                    yield [*cells, True, rank, score, row, *entries[row]]

    writing.write_table(
        output,
        output_names(queries.names, RANK_COLUMNS, candidates.names),
        ranked_rows(),
        types=lambda: [*queries.types(), *RANK_COLUMNS.values(), *candidates.types()],
    )
    return f"Answered {sum(outcomes):,} of {len(outcomes):,} queries: {output}"
