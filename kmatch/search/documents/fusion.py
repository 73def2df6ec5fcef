"""The arithmetic that joins a search's evidence into one score, and the weights that it takes."""

import collections
import dataclasses
from typing import NamedTuple

import numpy as np

from kmatch.indexes import bm25
from kmatch.search.documents.contents import Contents

_FEEDBACK_PASSAGES = 3
_JUDGED_RIVAL = 10  # A judged query counts if it is nearer to a query than this best passage is.
_EXACT_BOOST = 6
_RARE_SHARE, _MOST_RARE_HOLDERS = 0.01, 10


@dataclasses.dataclass(frozen=True)
class Weights:
    """How much each kind of evidence counts beside the cosine. Training chooses them.

    Attributes:
        words: For BM25 as a share of the most that the query could get.
        feedback: For the cosine with the best few passages, which finds more like them.
        judged: For being relevant to a similar query of training.
        reranker: For the reranker's score, when it and the first stage's have the same spread.
    """

    words: float = 4.0
    feedback: float = 0.0
    judged: float = 0.0
    reranker: float = 1.0


class Found(NamedTuple):
    """One query's documents, best first, as `[documents]` arrays."""

    documents: np.ndarray
    passages: np.ndarray  # Each document's best one.
    scores: np.ndarray


def bm25_scores(contents: Contents, query: str) -> np.ndarray:
    """Returns the query's plain BM25 score with each passage."""
    index, counts = contents.by_terms, collections.Counter(contents.terms(query))
    known = ((index.ids[term], count) for term, count in counts.items() if term in index.ids)
    return index.scores((at, count * index.rarities[at]) for at, count in known)


def word_shares(contents: Contents, query: str) -> np.ndarray:
    """Returns how much of the query each passage holds, by BM25, which is usually below 1.

    An encoder is poor at exact codes and names. So a rare term counts several times if it has a
    digit or a capital, or if it is most of the query.
    """
    index, counts = contents.by_terms, collections.Counter(contents.terms(query))
    unseen = index.unseen_rarity
    rarities = {t: index.rarities[index.ids[t]] if t in index.ids else unseen for t in counts}
    total = sum(count * rarities[term] for term, count in counts.items())
    plain = (query[:1].lower() + query[1:]).split()
    exact = contents.terms(" ".join(w for w in plain if w != w.lower() or any(map(str.isdigit, w))))
    holders = np.clip(_RARE_SHARE * index.fitted_size, 1, _MOST_RARE_HOLDERS) + 0.5
    weighted, rare = [], bm25.rarity(holders, int(index.fitted_size))
    for term in filter(index.ids.__contains__, counts):
        share = counts[term] * rarities[term] / total
        boost = (rarities[term] > rare) * _EXACT_BOOST * (1 if term in exact else share**2)
        weighted.append((index.ids[term], share * (1 + boost)))
    return index.scores(weighted)


def with_feedback(
    vectors: np.ndarray, cosines: np.ndarray, words: np.ndarray, weight: float
) -> np.ndarray:
    """Returns the `[queries, passages]` cosines, averaged with those of the best few passages."""
    count = min(_FEEDBACK_PASSAGES, len(vectors))
    best = np.argpartition(-(cosines + words), count - 1, axis=1)[:, :count]
    return (cosines + weight * (vectors[best].mean(axis=1) @ vectors.T)) / (1 + weight)


def nearness_of_judged(cosines: np.ndarray, to_judged: np.ndarray) -> np.ndarray:
    """Returns how much nearer each judged query is to a query than its nearest passages are."""
    rank = min(_JUDGED_RIVAL, len(cosines))
    return np.maximum(to_judged - np.partition(cosines, -rank)[-rank], 0)


def reranked(found: Found, scores: np.ndarray, weight: float) -> Found:
    """Adds a reranker's `scores` to those of the first documents, which stay ahead of the rest."""
    if len(scores) < 2 or not scores.std():
        return found
    scale = reranker_scale(found.scores[: len(scores)], scores, weight)
    return with_added(found, scale * (scores - scores.min()))


def reranker_scale(first: np.ndarray, scores: np.ndarray, weight: float) -> float:
    """Returns the factor that gives a reranker's scores `weight` times the spread of `first`."""
    return weight * (first.std() or 1) / scores.std()


def with_added(found: Found, gains: np.ndarray) -> Found:
    """Adds `gains` to the first documents' scores, and orders all again. -inf drops a document."""
    fused = found.scores.copy()
    fused[: len(gains)] += gains
    if len(fused) > len(gains):  # Those that the reranker never saw stay behind.
        lowest = fused[: len(gains)].min(where=np.isfinite(gains), initial=np.inf)
        fused[len(gains) :] -= max(fused[len(gains)] - lowest, 0)
    order = np.argsort(-fused, kind="stable")[: np.isfinite(fused).sum()]
    return Found(found.documents[order], found.passages[order], fused[order])
