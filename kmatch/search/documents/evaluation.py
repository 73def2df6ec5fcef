"""Measures each stage of a search against qrels, and stores the results."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.formats import trec
from kmatch.formats.trec import Scored
from kmatch.metrics import retrieval
from kmatch.search.documents.fusion import Found
from kmatch.search.documents.index import Index
from kmatch.storage import artifacts, results

log = logging.getLogger(__name__)


def as_run(index: Index, queries: Iterable[str], found: Iterable[Found], depth: int) -> Scored:
    """Returns the scores of each query's first documents, by the ids of both."""
    ids = index.contents.all_ids
    return {
        query: {
            ids[at]: score for at, score in zip(documents[:depth], scores.tolist(), strict=False)
        }
        for query, (documents, _, scores) in zip(queries, found, strict=True)
    }


def evaluate_index(
    index: Index,
    queries: Mapping[str, str],
    qrels: Scored,
    folder: Path,
    depth: int,
    hides_judged: bool = False,
) -> Path:
    """Measures each of `results.SEARCH_STAGES` on the queries of `qrels`, and returns `folder`.

    With `hides_judged`, a query that training remembers does not see its own judgements.
    """
    texts, reach = [queries[name] for name in qrels], max(depth, index.shortlist_size)
    remembered = {each["query"] for each in index.judged.judgements} if index.judged else set()
    if not hides_judged and (count := sum(text in remembered for text in texts)):
        log.warning(f"Warning: the run learned from {count:,} of these queries, which flatters it.")
    first = list(index.first_stage(texts, index.embed(texts), reach, index.weights, hides_judged))
    stages = index.by_words(texts, depth), first, index.final(texts, first, depth)
    runs = (as_run(index, qrels, found, depth) for found in stages)
    return write_evaluation(
        folder, qrels, dict(zip(results.SEARCH_STAGES, runs, strict=True)), depth
    )


def by_query(qrels: Scored, run: Scored) -> list[dict[str, float]]:
    """Returns each judged query's metrics. One that found nothing scores 0."""
    return [retrieval.query_metrics(grades, run.get(query, {})) for query, grades in qrels.items()]


def write_evaluation(folder: Path, qrels: Scored, runs: Mapping[str, Scored], depth: int) -> Path:
    """Stores the metrics, each query's own, and each stage's run file. Returns `folder`."""
    rows: list[dict[str, Any]] = [{"query": query} for query in qrels]
    for stage, run in runs.items():
        for row, values in zip(rows, by_query(qrels, run), strict=True):
            row |= {results.SEARCH_STAGES[stage] + name: value for name, value in values.items()}
    metrics = {name: float(np.mean([row[name] for row in rows])) for name in list(rows[0])[1:]}
    with artifacts.new_artifact(folder) as draft:
        results.write_results(draft, metrics | {"queries": len(qrels), "top_k": depth}, rows)
        for stage, run in runs.items():
            if trec.can_hold(run):
                trec.write_run(draft / f"{stage}.trec", run.items())
    return folder
