"""Chooses a search's weights on judged queries, and keeps a default unless another clearly wins."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from kmatch.formats.trec import Scored
from kmatch.metrics.ranking import NDCG_DEPTH
from kmatch.metrics.retrieval import NDCG
from kmatch.search.documents import fusion
from kmatch.search.documents.evaluation import as_run, by_query
from kmatch.search.documents.fusion import Found, Weights
from kmatch.search.documents.index import Index

# BM25 keeps some weight, so that an exact code is found even if no judged query asks for one.
_FIRST_STAGE = {"feedback": (0.5, 1.0), "judged": (0.5, 1.0, 2.0), "words": (2.0, 8.0, 16.0, 32.0)}
_RERANKER = {"reranker": (0.25, 0.5, 1.0, 2.0, 4.0, 16.0)}
_FEWEST_QUERIES = 10


def tune(index: Index, queries: Mapping[str, str], qrels: Scored) -> tuple[Weights, np.ndarray]:
    """Returns the best weights for `index`, and each query's nDCG with them.

    A query's own judgements are hidden from it, so these may be the index's judged queries.
    """
    texts = [queries[name] for name in qrels]
    vectors, depth = index.embed(texts), max(NDCG_DEPTH, index.shortlist_size)

    def first_stage(weights: Weights) -> list[Found]:
        return list(index.first_stage(texts, vectors, depth, weights, hides_judged=True))

    def ndcg(found: Iterable[Found]) -> np.ndarray:
        return np.array(
            [each[NDCG] for each in by_query(qrels, as_run(index, qrels, found, depth))]
        )

    weights, values = _climb(Weights(), _FIRST_STAGE, lambda each: ndcg(first_stage(each)))
    if index.reranker is None or len(qrels) < _FEWEST_QUERIES:
        return weights, values
    found = first_stage(weights)
    scored = list(zip(found, index.reranker_scores(texts, found), strict=True))
    return _climb(
        dataclasses.replace(weights, reranker=0.0),  # A reranker must earn its place.
        _RERANKER,
        lambda each: ndcg(fusion.reranked(*own, each.reranker) for own in scored),
    )


def is_clear_gain(values: np.ndarray, before: np.ndarray) -> bool:
    """Returns whether the mean gain over queries exceeds its standard error."""
    gains = values - before
    return len(gains) >= _FEWEST_QUERIES and gains.mean() > gains.std(ddof=1) / len(gains) ** 0.5


def _climb(
    weights: Weights,
    choices: Mapping[str, tuple[float, ...]],
    measure: Callable[[Weights], np.ndarray],
) -> tuple[Weights, np.ndarray]:
    """Sets one weight after another to its best choice, if that is a clear gain."""
    values = measure(weights)
    for name, options in choices.items():
        tried = [dataclasses.replace(weights, **{name: option}) for option in options]
        better = [(each, own) for each in tried if is_clear_gain(own := measure(each), values)]
        weights, values = max(better, key=lambda pair: pair[1].mean(), default=(weights, values))
    return weights, values
