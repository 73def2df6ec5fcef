"""Shortlisting candidates and then scoring them, which the FAQ, dedupe and link all do."""

import dataclasses
import logging
from collections.abc import Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from kmatch.errors import UserError
from kmatch.indexes.bm25 import BM25Index, Found
from kmatch.indexes.vectors import VectorIndex
from kmatch.inference.model import DOCUMENT, QUERY, Encoded, Model
from kmatch.progress import steps
from kmatch.settings.search import BM25, FEW_CANDIDATES, SHORTLIST_SIZE, ShortlistSettings

GIVEN = "given"
PAIRS_PER_STEP = 8192
_QUERIES_PER_STEP = 4096

log = logging.getLogger(__name__)


class PairScorer(Protocol):
    """What a search needs of a model. `Model` describes each member."""

    embeds: bool
    symmetric: bool

    def encode(self, texts: list[str], side: str) -> Encoded: ...
    def score_encoded(self, a: Encoded, b: Encoded) -> np.ndarray: ...


Scorer = TypeVar("Scorer", bound=PairScorer)


@dataclasses.dataclass(frozen=True)
class Shortlist(Generic[Scorer]):
    """Says how to pick the candidates that the model scores for a query.

    Attributes:
        size: How many are picked.
        method: `"all"`, `"bm25"`, `"vectors"`, or `GIVEN` if an earlier search picked the pairs.
        encoder: The bi-encoder that makes the vectors. It may be the scoring model itself.
    """

    size: int
    method: str
    encoder: Scorer | Model | None = None

    @classmethod
    def choose(
        cls, model: Scorer, encoder: Model | None, settings: ShortlistSettings, count: int
    ) -> "Shortlist[Scorer]":
        """Returns the shortlist for `count` distinct texts. `settings` may name the `encoder`."""
        size = settings.shortlist_size or SHORTLIST_SIZE
        is_default = settings.shortlist is None and settings.shortlist_size is None
        if encoder and not encoder.embeds:
            raise UserError(
                f"`shortlist` must be {BM25} or an sbert model, and {encoder.path} is "
                f"{encoder.metadata['matcher']}."
            )
        if count <= (FEW_CANDIDATES if is_default else size):
            return cls(count, "all")
        if encoder and isinstance(model, Model) and encoder.source == model.source:
            encoder = model
        if encoder or (model.embeds and settings.shortlist != BM25):
            return cls(size, "vectors", encoder or model)
        return cls(size, BM25)

    def __str__(self) -> str:
        if self.method == "all":
            return "every one"
        return f"the best {self.size:,} by {'cosine' if self.encoder else 'BM25'}"


class Searchable(NamedTuple):
    """Texts with whichever embeddings a search needs, so that none is computed twice."""

    for_scoring: Encoded
    for_shortlist: np.ndarray  # [texts, dim], where `dim` may be 0 if no encoder shortlists

    def part(self, rows: slice | np.ndarray) -> "Searchable":
        return Searchable(self.for_scoring[rows], self.for_shortlist[rows])


class Searcher(Generic[Scorer]):
    """Indexes a list of texts, finds each query's shortlist among them, and scores pairs.

    Args:
        model: The model that scores.
        shortlist: How to choose the texts that it scores.
        texts: The candidates, which must be distinct.
        most_postings: Makes a BM25 search approximate and faster, as `BM25Index` describes.
        side: The side of a pair as which the texts are embedded.
    """

    def __init__(
        self,
        model: Scorer,
        shortlist: Shortlist[Scorer],
        texts: list[str],
        most_postings: int | None = None,
        side: str = DOCUMENT,
    ) -> None:
        if shortlist.method != GIVEN:
            count = f"{len(texts):,} distinct candidates"
            log.info(f"Of {count}, each text is compared with {shortlist}.")
        self.model, self.shortlist, self.texts = model, shortlist, texts
        self.candidates = self.encode(texts, side)
        self.by_words = BM25Index(texts, most_postings) if shortlist.method == BM25 else None
        self.by_vectors = VectorIndex(self.candidates.for_shortlist) if shortlist.encoder else None

    def encode(self, texts: list[str], side: str = QUERY) -> Searchable:
        """Embeds `texts` with the scoring model and the shortlist's encoder, where they embed."""
        encoded, encoder = self.model.encode(texts, side), self.shortlist.encoder
        if encoder is None or encoder is self.model:
            return Searchable(encoded, encoded.embeddings)
        return Searchable(encoded, encoder.encode(texts, side).embeddings)

    def find(self, queries: Searchable, spare: int = 0) -> Found:
        """Returns each query's shortlist of candidates, or every candidate if there is no index.

        The lists are `spare` longer than usual, so that the caller can drop some.
        """
        texts, size = queries.for_scoring.texts.tolist(), self.shortlist.size + spare
        if self.by_words:
            return self.by_words.search(texts, size)
        if self.by_vectors:
            return self.by_vectors.search(queries.for_shortlist, size)
        everything = np.tile(np.arange(len(self.texts)), (len(texts), 1))
        return Found(everything, np.zeros(everything.shape, np.float32))

    def pairs(self, queries: Searchable, floor: float, spare: int = 0) -> Iterator[np.ndarray]:
        """Yields `[pairs, 2]` arrays of queries and the candidates on their shortlists.

        A candidate is left out unless its cosine is above `floor`, or it shares a word under BM25.
        """
        floor = {BM25: 0.0, "all": -np.inf}.get(self.shortlist.method, floor)
        for step in steps(len(queries.for_shortlist), _QUERIES_PER_STEP, "Shortlisting"):
            positions, scores = self.find(queries.part(step), spare)
            rows, places = np.nonzero(scores > floor)
            yield np.stack([step.start + rows, positions[rows, places]], axis=1)

    def score(self, queries: Searchable, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Returns the `float32[pairs]` scores of query `rows[i]` with candidate `positions[i]`."""
        scores = np.empty(len(rows), np.float32)
        for step in steps(len(rows), PAIRS_PER_STEP, "Scoring"):
            a, b = queries.for_scoring[rows[step]], self.candidates.for_scoring[positions[step]]
            scores[step] = self.model.score_encoded(a, b)
        return scores
