"""Reads and writes TREC's run files, and reads its relevance judgements (qrels)."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kmatch.errors import UserError
from kmatch.formats.cells import as_number, quoted
from kmatch.formats.files import format_of, read_lines
from kmatch.storage import artifacts

Scored = dict[str, dict[str, float]]  # For each query's id, a number for each document's id.

_RUN_FORMATS = (".trec", ".run")
_RUN_FIELDS = "query Q0 document rank score name"
_QRELS_FIELDS = "query 0 document grade"


def is_run(path: Path) -> bool:
    return format_of(path) in _RUN_FORMATS


def is_qrels(path: Path, encoding: str) -> bool:
    """Returns whether the file opens as TREC's qrels do: with four fields, and no header."""
    if format_of(path) in (".csv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx"):
        return False
    fields = next(filter(str.strip, read_lines(path, encoding)), "").split()
    return len(fields) == 4 and as_number(fields[3]) is not None


def read_qrels(path: Path, encoding: str) -> Iterator[tuple[str, str, float]]:
    """Yields each judgement's query, document and grade."""
    return _read(path, encoding, _QRELS_FIELDS, "grade")


def read_run(path: Path, encoding: str) -> Scored:
    run: Scored = {}
    for query, document, score in _read(path, encoding, _RUN_FIELDS, "score"):
        if document in run.setdefault(query, {}):
            raise UserError(f"{path} lists {quoted(document)} twice for the query {quoted(query)}.")
        run[query][document] = score
    return run


def write_run(path: Path, rankings: Iterable[tuple[str, dict[str, float]]]) -> None:
    """Writes each query's id with its documents, which come best first."""
    with artifacts.whole(path) as draft, draft.open("w", encoding="utf-8") as file:
        for query, scores in rankings:
            for rank, (document, score) in enumerate(scores.items(), 1):
                # Nine digits tell any two float32 scores apart.
                file.write(f"{_field(query)} Q0 {_field(document)} {rank} {score:.9g} kmatch\n")


def can_hold(run: Scored) -> bool:
    return all(_is_field(name) for query, scores in run.items() for name in (query, *scores))


def _is_field(name: str) -> bool:
    return name.split() == [name]


def _field(name: str) -> str:
    if not _is_field(name):
        raise UserError(
            f"A TREC run cannot hold the id {quoted(name)}, which is blank or has a space. Change "
            "the id, or write another format, such as .csv."
        )
    return name


def _read(path: Path, encoding: str, layout: str, value: str) -> Iterator[tuple[str, str, float]]:
    names = layout.split()
    for line, text in enumerate(read_lines(path, encoding), 1):
        if fields := text.split():
            number = as_number(fields[names.index(value)]) if len(fields) == len(names) else None
            if number is None:
                raise UserError(
                    f"{path}, line {line}: expected TREC's {len(names)} fields, '{layout}', but "
                    f"found {quoted(text.strip(), 60)}."
                )
            yield fields[0], fields[2], number
