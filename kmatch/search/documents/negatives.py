"""Makes training lists from qrels, with the first stage's own mistakes as the negatives."""

from collections.abc import Iterator, Mapping

import numpy as np

from kmatch.formats.trec import Scored
from kmatch.mining.lists import RankedList
from kmatch.search.documents.contents import Contents
from kmatch.search.documents.fusion import Weights
from kmatch.search.documents.index import Index

_MOST_POSITIVES = 8


def mined_lists(
    index: Index, queries: Mapping[str, str], qrels: Scored, negatives: int, skipped: int = 0
) -> Iterator[RankedList]:
    """Gives each query the best passages of its relevant documents, and of the best other ones.

    The very best of the others are often relevant but unjudged, so some can be `skipped`.
    """
    texts, contents = [queries[name] for name in qrels], index.contents
    places = {name: at for at, name in enumerate(contents.all_ids)}
    vectors, depth = index.embed(texts), negatives + skipped + max(map(len, qrels.values()))
    results = index.first_stage(texts, vectors, depth, Weights())
    for query, vector, grades, found in zip(texts, vectors, qrels.values(), results, strict=True):
        best_first = sorted(grades, key=lambda name: (-grades[name], name))
        relevant = [places[name] for name in best_first if grades[name] > 0 and name in places]
        right = list(_nearest_passages(contents, vector, relevant))[:_MOST_POSITIVES]
        wrong = found.passages[~np.isin(found.documents, relevant)][: skipped + negatives]
        labels = dict.fromkeys(map(index.passage_text, wrong[-negatives:]), 0)
        yield RankedList(query, labels | dict.fromkeys(map(index.passage_text, right), 1))


def _nearest_passages(
    contents: Contents, vector: np.ndarray, documents: list[int]
) -> Iterator[int]:
    """Yields, for each of these documents that has any, its passage nearest to `vector`."""
    for document in documents:
        first, end = np.searchsorted(contents.spans[:, 0], [document, document + 1])
        if first < end:
            yield first + (contents.vectors[first:end] @ vector).argmax()
