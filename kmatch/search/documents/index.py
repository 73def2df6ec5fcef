"""Finding the best documents for a query, in an index of their passages."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kmatch.errors import UserError
from kmatch.indexes.vectors import unit_vectors
from kmatch.inference.cuts import reporting_cuts
from kmatch.inference.model import Model
from kmatch.progress import steps, with_progress
from kmatch.search.documents import fusion
from kmatch.search.documents.contents import Contents
from kmatch.search.documents.fusion import Found, Weights
from kmatch.search.documents.judged import JudgedQueries
from kmatch.search.documents.passages import searched_text
from kmatch.settings.search import SEARCH_TOP_K, SHORTLIST_SIZE
from kmatch.tables.in_memory import as_texts

_SCORES_PER_STEP = 1 << 23  # This bounds the size of a `[queries, passages]` array.
_RERANKED_QUERIES_PER_STEP = 16
_SAMPLED_DOCUMENTS = 10


class Hit(NamedTuple):
    """One document that a search found.

    Attributes:
        position: Its index among the documents as they were given, from 0.
        id: Its own id, or else its position as a string.
        score: It orders one query's documents, and means nothing across queries.
        passage: The part of its text that matches best. A short text is one passage.
        passage_start: Where the passage starts in the text, in characters from 0.
        row: All of the document's columns, by name.

    Example:
        >>> [hit] = kmatch.index(["We ship daily.", "Sign in."], shortlist="bm25").search("ship")
        >>> hit.position, hit.passage
        (0, 'We ship daily.')
    """

    position: int
    id: str
    score: float
    passage: str
    passage_start: int
    row: dict[str, Any]


class Index:
    """Documents that are ready to search. `kmatch.index` makes one, or opens a saved one.

    Attributes:
        encoder: The bi-encoder of the first stage, or None if that is BM25 alone.
        reranker: The model that also scores the first stage's best documents, if any.
        weights: How much each kind of evidence counts.
        top_k: How many documents a query gets, unless a search says otherwise.

    Example:
        >>> len(kmatch.index(["We ship daily.", "Use the reset link."], shortlist="bm25"))
        2
    """

    def __init__(self, contents: Contents, encoder: Model | None, reranker: Model | None) -> None:
        self.contents, self.encoder, self.reranker = contents, encoder, reranker
        self.weights, self.top_k, self.shortlist_size = Weights(), SEARCH_TOP_K, SHORTLIST_SIZE
        self.judged: JudgedQueries | None = None

    def __len__(self) -> int:
        return len(self.contents)

    def search(self, query: str, top_k: int | None = None) -> list[Hit]:
        """Finds the best documents for one query.

        Args:
            query: The text to search for.
            top_k: How many documents to return at most.

        Returns:
            A `Hit` for each document, best first. A blank query has none.

        Example:
            >>> index = kmatch.index([{"id": "a7", "text": "We ship daily."}], shortlist="bm25")
            >>> index.search("When do you ship?")[0].id
            'a7'
        """
        if not isinstance(query, str):
            raise UserError(f"`query` must be one text. Received: {type(query).__name__}.")
        return self.search_all([query], top_k)[0]

    @reporting_cuts()
    def search_all(self, queries: Iterable[str], top_k: int | None = None) -> list[list[Hit]]:
        """Searches for many queries, which is much faster than searching for one at a time.

        Args:
            queries: The texts to search for.
            top_k: How many documents each one gets at most.

        Returns:
            The hits of each query, in order.

        Example:
            >>> index = kmatch.index(["We ship daily.", "Use the link."], shortlist="bm25")
            >>> [len(hits) for hits in index.search_all(["Which link?", ""])]
            [1, 0]
        """
        texts = [query.strip() for query in as_texts(queries, "queries")]
        return [list(self.hits(each)) for each in self.find(texts, top_k)]

    def find(self, queries: list[str], top_k: int | None = None) -> list[Found]:
        """Returns each query's best documents in their final order."""
        top_k = self.top_k if top_k is None else top_k
        if top_k < 1:
            raise UserError(f"`top_k` must be at least 1. Received: {top_k}.")
        depth = max(top_k, self.shortlist_size) if self.reranks else top_k
        found = list(self.first_stage(queries, self.embed(queries), depth, self.weights))
        return [
            Found(*(array[:top_k] for array in each)) for each in self.final(queries, found, top_k)
        ]

    def hits(self, found: Found) -> Iterator[Hit]:
        for passage, score in zip(found.passages, found.scores.tolist(), strict=True):
            position, start, end = self.contents.spans[passage].tolist()
            name, title, text, cells = self.contents.document(position)
            row = dict(zip(self.contents.notes["names"], cells, strict=True))
            yield Hit(position, name, score, text[start:end] or title, start, row)

    @property
    def reranks(self) -> bool:
        return self.reranker is not None and self.weights.reranker > 0

    def embed(self, queries: list[str]) -> np.ndarray:
        """Returns the queries' `[queries, dim]` unit vectors. With no encoder, `dim` is 0."""
        if self.encoder is None:
            return np.empty((len(queries), 0), np.float32)
        return unit_vectors(self.encoder.embed(queries))

    def by_words(self, queries: list[str], depth: int) -> Iterator[Found]:
        """Yields each query's best documents by BM25, of those that share a term with it."""
        for query in queries:
            yield self._best(fusion.bm25_scores(self.contents, query), depth, floor=0)

    def first_stage(
        self,
        queries: list[str],
        vectors: np.ndarray,
        depth: int,
        weights: Weights,
        hides_judged: bool = False,
    ) -> Iterator[Found]:
        """Yields each query's best documents. `hides_judged` keeps its own judgements from it."""
        if self.encoder is None:
            yield from self.by_words(queries, depth)
            return
        contents = self.contents
        scale = np.float32(weights.words * contents.notes["spread"])
        for step in steps(len(queries), 1 + _SCORES_PER_STEP // len(contents.spans), "Searching"):
            words = scale * np.array([fusion.word_shares(contents, text) for text in queries[step]])
            meanings = cosines = vectors[step] @ contents.vectors.T  # [queries, passages]
            if weights.feedback:
                meanings = fusion.with_feedback(contents.vectors, cosines, words, weights.feedback)
            for query, vector, own, scores in zip(
                queries[step], vectors[step], cosines, meanings + words, strict=True
            ):
                bonus = None
                if self.judged and weights.judged:
                    hidden = query if hides_judged else None
                    bonus = weights.judged * self.judged.support(vector, own, hidden)
                yield self._best(scores, depth if query else 0, bonus)

    def final(self, queries: list[str], found: list[Found], top_k: int) -> list[Found]:
        """Returns the first stage's results after any reranking. The best `top_k` are wanted."""
        if not self.reranks:
            return found
        if self.reranker and self.reranker.runtime.has_exits:
            asked = zip(queries, found, strict=True)
            shown = with_progress(asked, "Reranking", "queries", len(queries))
            return [self._reranked_near_top(query, each, top_k) for query, each in shown]
        scored = zip(found, self.reranker_scores(queries, found), strict=True)
        return [fusion.reranked(each, scores, self.weights.reranker) for each, scores in scored]

    def reranker_scores(self, queries: list[str], found: list[Found]) -> Iterator[np.ndarray]:
        """Yields the reranker's scores for the best passage of each query's first documents."""
        assert self.reranker
        for step in steps(len(queries), _RERANKED_QUERIES_PER_STEP, "Reranking"):
            lists = [each.passages[: self.shortlist_size] for each in found[step]]
            asked = zip(queries[step], lists, strict=True)
            pairs = [(query, self.passage_text(at)) for query, own in asked for at in own]
            yield from np.split(self.reranker.score(pairs), np.cumsum(list(map(len, lists)))[:-1])

    def passage_text(self, passage: int) -> str:
        """Returns a passage as the models read it, with its document's title."""
        document, start, end = self.contents.spans[passage].tolist()
        return searched_text(self.contents.document(document), start, end)

    def _reranked_near_top(self, query: str, found: Found, top_k: int) -> Found:
        """Reranks with a model that may drop hopeless documents early.

        The spread of its scores is taken from a few documents that it always scores in full, so
        that what it drops changes no fused score.
        """
        assert self.reranker
        first = found.scores[: self.shortlist_size]
        texts = list(map(self.passage_text, found.passages[: len(first)]))
        is_sampled = np.zeros(len(first), bool)
        is_sampled[:: 1 + len(first) // _SAMPLED_DOCUMENTS] = True
        sample = self.reranker.score([(query, t) for t in itertools.compress(texts, is_sampled)])
        if len(sample) < 2 or not sample.std():
            return found
        scale = fusion.reranker_scale(first, sample, self.weights.reranker)
        others, scores = list(itertools.compress(texts, ~is_sampled)), np.empty_like(first)
        scores[is_sampled] = sample
        scores[~is_sampled] = self.reranker.score_best(
            query, others, top_k, first[~is_sampled] / scale
        )
        return fusion.with_added(found, scale * (scores - sample.min()))

    def _best(
        self,
        scores: np.ndarray,
        depth: int,
        bonus: np.ndarray | None = None,
        floor: float = -np.inf,
    ) -> Found:
        """Picks documents by their best passage's score plus any `bonus`. Ties keep order."""
        bounds = self.contents.bounds
        by_document = np.maximum.reduceat(scores, bounds[:-1]) + (0 if bonus is None else bonus)
        count = min(max(depth, 1), len(by_document))
        lowest = np.partition(by_document, -count)[-count]
        good = np.flatnonzero((by_document >= lowest) & (by_document > floor))
        best = good[np.argsort(-by_document[good], kind="stable")[:depth]]
        passages = bounds[best]
        for at in np.flatnonzero(bounds[best + 1] - passages > 1):
            passages[at] += scores[passages[at] : bounds[best[at] + 1]].argmax()
        return Found(self.contents.spans[passages, 0], passages, by_document[best])
