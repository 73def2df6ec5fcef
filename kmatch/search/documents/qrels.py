"""Reads relevance judgements (qrels), in TREC's form or as a table such as BEIR's."""

import logging
from collections.abc import Collection, Iterator
from pathlib import Path

from kmatch.errors import UserError
from kmatch.formats import trec
from kmatch.formats.cells import as_name, as_number, quoted
from kmatch.formats.trec import Scored
from kmatch.search.documents.contents import Contents
from kmatch.search.documents.corpus import DOCUMENT_IDS, QUERY_IDS
from kmatch.settings.data import FileSettings
from kmatch.tables.rows import read_rows
from kmatch.tables.table import open_table

_NAMES = (
    (*QUERY_IDS, "query", "topic"),
    (*DOCUMENT_IDS, "document", "doc"),
    ("score", "relevance", "rel", "grade", "label", "relevant"),
)

log = logging.getLogger(__name__)


def read_qrels(path: Path, reading: FileSettings) -> Scored:
    """Returns the grade of each judged document of each query."""
    is_trec = trec.is_qrels(path, reading.encoding)
    rows = trec.read_qrels(path, reading.encoding) if is_trec else _table_rows(path, reading)
    qrels: Scored = {}
    for query, document, grade in rows:
        if qrels.setdefault(query, {}).setdefault(document, grade) != grade:
            raise UserError(
                f"{path} gives two grades to the document {quoted(document)} for the query "
                f"{quoted(query)}. Keep one."
            )
    if not any(grade > 0 for grades in qrels.values() for grade in grades.values()):
        raise UserError(f"{path} has no relevant document: expected grades above 0.")
    return qrels


def for_queries(qrels: Scored, queries: Collection[str], path: Path) -> Scored:
    """Returns the judgements of the queries that have these ids, and says if any are missing."""
    missing = [query for query in qrels if query not in queries]
    _report(missing, len(qrels), f"queries of {path}", "`input_file`", "They are left out.")
    return {query: grades for query, grades in qrels.items() if query in queries}


def check_run(qrels: Scored, run: Scored, path: Path) -> None:
    missing = [query for query in qrels if query not in run]
    _report(missing, len(qrels), f"queries of {path}", "the run", "They score 0.")


def check_documents(qrels: Scored, contents: Contents, path: Path) -> None:
    contents.require_distinct_ids()
    relevant = {name for grades in qrels.values() for name, grade in grades.items() if grade > 0}
    missing = sorted(relevant.difference(contents.all_ids))
    subject = f"relevant documents of {path}"
    _report(missing, len(relevant), subject, "the corpus", "They count as not found.")


def _report(missing: list[str], total: int, subject: str, place: str, effect: str) -> None:
    if not missing:
        return
    problem = f"{len(missing):,} of the {total:,} {subject} are not in {place}"
    problem += f", such as the id {quoted(missing[0])}."
    if len(missing) == total:
        raise UserError(f"{problem} The ids must be in a column named id or _id.")
    log.warning(f"Warning: {problem} {effect}")


def _table_rows(path: Path, reading: FileSettings) -> Iterator[tuple[str, str, float]]:
    """Reads columns by name, or else the query, the document and any grade in that order."""
    table = open_table(path, reading, [name for names in _NAMES for name in names])
    places = {as_name(name): at for at, name in enumerate(table.names)}
    named = [next((places[name] for name in names if name in places), None) for names in _NAMES]
    columns = [at for at in named if at is not None]
    if None in named[:2] or (named[2] is None and len(table.names) > 2):
        if len(table.names) - (named[2] is not None) < 2 or len(table.names) > 3:
            raise UserError(
                f"{path}: expected the columns query-id, corpus-id and score, or TREC's qrels. "
                f"Found: {', '.join(map(quoted, table.names[:8]))}."
            )
        columns += [at for at in range(len(table.names)) if at not in columns]
        columns = sorted(columns) if None in named[:2] else columns
    for row in read_rows(table, columns):
        query, document, text = [*row.texts, "1"][:3]
        if (grade := as_number(text)) is None or not (query and document):
            raise UserError(
                f"{table.origin.at(row.line)}: expected a query's id, a document's id and a "
                f"number, but found {', '.join(map(quoted, row.texts))}."
            )
        yield query, document, grade
