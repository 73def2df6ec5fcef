"""Remembers the queries of training, so that a similar one finds the documents judged for them."""

import functools
from collections.abc import Mapping
from typing import TypedDict

import numpy as np

from kmatch.formats.trec import Scored
from kmatch.inference.kept_vectors import embed_once
from kmatch.inference.model import QUERY, Model
from kmatch.search.documents.contents import Contents
from kmatch.search.documents.fusion import nearness_of_judged


class Judgement(TypedDict):
    """A query with its relevant documents, each known by its `Contents.digests`.

    An id would not do, since another corpus may give it to another document.
    """

    query: str
    documents: list[int]


def judgements_of(contents: Contents, queries: Mapping[str, str], qrels: Scored) -> list[Judgement]:
    digests = contents.digests_by_id
    return [
        Judgement(
            query=queries[name],
            documents=[digests[at] for at, grade in grades.items() if grade > 0 and at in digests],
        )
        for name, grades in qrels.items()
    ]


class JudgedQueries:
    """Links judged queries to those of their documents that are in `contents`."""

    def __init__(self, judgements: list[Judgement], contents: Contents, encoder: Model) -> None:
        self.judgements, self._contents, self._encoder = judgements, contents, encoder
        self._queries = np.array([each["query"] for each in judgements], object)

    def support(self, vector: np.ndarray, cosines: np.ndarray, hidden: str | None) -> np.ndarray:
        """Returns, for each document with passages, the nearness of its nearest judged query.

        Args:
            vector: The unit vector of the query that is asked.
            cosines: Its cosine with each passage.
            hidden: A judged query to leave out.
        """
        nearness = nearness_of_judged(cosines, self._vectors @ vector) * (self._queries != hidden)
        support = np.zeros(len(self._contents.digests), np.float32)
        np.maximum.at(support, self._links[:, 1], nearness[self._links[:, 0]])
        return support

    @functools.cached_property
    def _vectors(self) -> np.ndarray:
        vectors = embed_once(self._encoder, self._queries.tolist(), QUERY)
        return np.array([vectors[query] for query in self._queries])

    @functools.cached_property
    def _links(self) -> np.ndarray:
        """`[links, 2]`: a judged query, and the place of a document among those with passages."""
        places = {digest: at for at, digest in enumerate(self._contents.digests.tolist())}
        links = [
            (query, places[digest])
            for query, judgement in enumerate(self.judgements)
            for digest in judgement["documents"]
            if digest in places
        ]
        return np.array(links, np.int64).reshape(-1, 2)
