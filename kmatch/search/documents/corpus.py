"""Reads the documents to search and the queries to ask, each with its id."""

import collections
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kmatch.errors import UserError
from kmatch.formats.cells import as_text, preview, quoted
from kmatch.settings.data import FileSettings
from kmatch.tables.column_names import QUERIES, is_id
from kmatch.tables.in_memory import as_table, as_texts, is_plain_texts
from kmatch.tables.text_column import TextColumn
from kmatch.tables.writing import distinct_names

DOCUMENT_IDS = ("docid", "documentid", "docno", "corpusid", "pid", "passageid")
QUERY_IDS = ("qid", "queryid", "questionid", "topicid", "num")
_TEXTS = ("text", "contents", "content", "body", "passage", "document", "abstract", "article")
_TITLES = ("title", "headline", "heading", "subject", "name")

log = logging.getLogger(__name__)


class Document(NamedTuple):
    """One row of a corpus. Its `id` is its own, or else its position from 0."""

    id: str
    title: str
    text: str
    cells: list[Any]


class Corpus(NamedTuple):
    """Documents, with the names of their cells and the position of the one that is the text."""

    names: list[str]
    text_column: int | None  # It is None if several columns make up the text.
    documents: list[Document]


def document_column(
    origin: Any, reading: FileSettings, flag: str | None, likely: Sequence[str] = ()
) -> TextColumn:
    """Finds the documents' text in a file or in rows. The last resort is every column."""
    names = [*likely, *_TEXTS]
    return TextColumn(origin, reading, "candidate", flag, names, True, is_logged=False)


def read_corpus(column: TextColumn, finds_title: bool) -> Corpus:
    """Reads every document. With `finds_title`, a column named like one is searched too."""
    rows = list(column.rows())
    title = column.spare_named(_TITLES) if finds_title else None
    id_column = _id_column(column, DOCUMENT_IDS)
    ids = _ids(rows, id_column)
    column.log_columns(title=title, id=id_column)
    documents = [
        Document(name, "" if title is None else as_text(cells[title]), text, cells)
        for name, (text, cells) in zip(ids, rows, strict=True)
    ]
    return _checked(
        Corpus(distinct_names(column.names, []), _only(column.side), documents), str(column.path)
    )


def corpus_in_memory(rows: list[Any], flag: str | None) -> Corpus:
    """Reads a list of texts, tuples or dicts."""
    if is_plain_texts(rows):
        rows = [{"text": text} for text in as_texts(rows, "documents")]
    if not rows:
        raise UserError("`documents` is empty: expected at least one text.")
    column = document_column(lambda: as_table(rows, "documents"), FileSettings(), flag)
    return read_corpus(column, finds_title=flag is None)


def query_column(
    path: Path, reading: FileSettings, flag: str | None, likely: Sequence[str] = ()
) -> TextColumn:
    column = TextColumn(path, reading, "query", flag, [*likely, *QUERIES, "text"], is_logged=False)
    column.log_columns(id=_id_column(column, QUERY_IDS))
    return column


def read_queries(column: TextColumn) -> dict[str, str]:
    """Returns each query's text by its id, which is its own or else its position from 0."""
    rows = list(column.rows())
    ids = _ids(rows, _id_column(column, QUERY_IDS))
    filled = [(name, text) for name, (text, _) in zip(ids, rows, strict=True) if name or text]
    require_distinct([name for name, _ in filled], str(column.path))
    return dict(filled)


def require_distinct(ids: list[str], subject: str) -> None:
    """Refuses repeated ids, which a run file or judgements could not tell apart."""
    for name, count in collections.Counter(ids).most_common(1):
        if count > 1:
            raise UserError(
                f"In {subject}, {count:,} rows have the id {quoted(name)}. Give each its own."
            )


def _checked(corpus: Corpus, subject: str) -> Corpus:
    blank = sum(not (document.text or document.title) for document in corpus.documents)
    if blank == len(corpus.documents):
        raise UserError(f"{subject} has no text to search. Check the `candidate_column`.")
    names = collections.Counter(document.id for document in corpus.documents if document.id)
    if repeated := [name for name, count in names.items() if count > 1]:
        log.warning(
            f"Warning: documents share {len(repeated):,} ids, such as {quoted(repeated[0])}."
        )
    if blank:
        log.info(f"Documents with no text are never found: {blank:,} of {len(corpus.documents):,}.")
    return corpus


def _id_column(column: TextColumn, names: Sequence[str]) -> int | None:
    at = column.spare_named(["id", *names])
    # MS MARCO's files have no header, and open each row with its id.
    is_first = 0 not in column.side and (is_id(column.names[0]) or not column.has_header)
    return 0 if at is None and is_first else at


def _ids(rows: list[tuple[str, list[Any]]], at: int | None) -> list[str]:
    return [str(row) if at is None else preview(cells[at]) for row, (_, cells) in enumerate(rows)]


def _only(side: tuple[int, ...]) -> int | None:
    return side[0] if len(side) == 1 else None
