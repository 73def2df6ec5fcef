"""Searching an index for each query in a file, and writing the hits as a table or a TREC run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kmatch.formats import trec
from kmatch.progress import chunks
from kmatch.search.documents.corpus import read_queries
from kmatch.search.documents.evaluation import as_run
from kmatch.search.documents.index import Index
from kmatch.search.file_ranker import RANK_COLUMNS, output_names
from kmatch.tables import writing
from kmatch.tables.text_column import TextColumn

_HIT_COLUMNS = RANK_COLUMNS | {"passage": str, "passage_start": int}
_HITS_PER_STEP = 20_000
_LONGEST_CARRIED = 32_000  # A spreadsheet's cell holds hardly more characters than this.


def write_hits(queries: TextColumn, index: Index, output: Path) -> str:
    """Searches for every query and writes the output. Returns a summary to print."""
    count = (_write_run if trec.is_run(output) else _write_table)(queries, index, output)
    return f"Searched {len(index):,} documents for {count:,} queries: {output}"


def _write_run(queries: TextColumn, index: Index, output: Path) -> int:
    index.contents.require_distinct_ids()
    by_id = read_queries(queries)

    def rankings() -> Iterator[tuple[str, dict[str, float]]]:
        for ids in chunks(by_id, len, _queries_per_step(index), 1 << 30):
            found = index.find([by_id[name] for name in ids])
            yield from as_run(index, ids, found, index.top_k).items()

    trec.write_run(output, rankings())
    return len(by_id)


def _write_table(queries: TextColumn, index: Index, output: Path) -> int:
    """Writes a row for each hit, or one row for a query with none."""
    contents, counts = index.contents, []
    names = contents.notes["names"]
    # Every hit would repeat a long document whole, so its passage then stands in for it.
    dropped = (
        contents.notes["text_column"] if contents.spans[:, 2].max() > _LONGEST_CARRIED else None
    )
    carried = [at for at in range(len(names)) if at != dropped]

    def rows() -> Iterator[list[Any]]:
        for chunk in chunks(queries.rows(), len, _queries_per_step(index), 1 << 30):
            counts.append(len(chunk))
            found = index.find([text for text, _ in chunk])
            for (_, cells), own in zip(chunk, found, strict=True):
                if not len(own.scores):
                    yield [*cells, False, *[None] * (len(_HIT_COLUMNS) - 1 + len(carried))]
                for rank, hit in enumerate(index.hits(own), 1):
                    about = [True, rank, hit.score, hit.position, hit.passage, hit.passage_start]
                    yield [*cells, *about, *(hit.row[names[at]] for at in carried)]

    def types() -> list[Any]:
        cells = (contents.document(at).cells for at in range(len(contents)))
        own = writing.types_of(cells, len(names))
        return [*queries.types(), *_HIT_COLUMNS.values(), *(own[at] for at in carried)]

    headings = output_names(queries.names, _HIT_COLUMNS, [names[at] for at in carried])
    writing.write_table(output, headings, rows(), types)
    return sum(counts)


def _queries_per_step(index: Index) -> int:
    return 1 + _HITS_PER_STEP // max(index.top_k, index.shortlist_size)
