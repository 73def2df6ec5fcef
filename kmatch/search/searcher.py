"""Shortlist, then rescore: the part that answering and finding duplicates share."""

import dataclasses
import logging
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kmatch.errors import UserError
from kmatch.indexes.bm25 import BM25Index, Found
from kmatch.indexes.vectors import VectorIndex
from kmatch.progress import steps
from kmatch.settings.search import BM25, FEW_CANDIDATES, SHORTLIST_SIZE, ShortlistSettings

if TYPE_CHECKING:
    from kmatch.inference.model import Model

PAIRS_A_STEP = 8192
_SAMPLE_TEXTS = 2000
_MULTILINGUAL = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Shortlist:
    """Which texts the model scores for a query."""

    size: int
    method: str  # all, bm25 or vectors
    encoder: "Model | None" = None  # For vectors. It may be the scoring model itself.

    @classmethod
    def choose(
        cls, model: "Model", encoder: "Model | None", settings: ShortlistSettings, count: int
    ) -> "Shortlist":
        """`encoder` is the model that `settings` name, if any, and `count` the distinct texts."""
        size = settings.shortlist_size or SHORTLIST_SIZE
        is_default = settings.shortlist is None and settings.shortlist_size is None
        if encoder and not encoder.embeds:
            raise UserError(
                f"`shortlist` must be {BM25} or an sbert model, and {encoder.path} is "
                f"{encoder.metadata['matcher']}."
            )
        if count <= (FEW_CANDIDATES if is_default else size):
            return cls(count, "all")
        if encoder and encoder.source == model.source:
            encoder = model
        if encoder or (model.embeds and settings.shortlist != BM25):
            return cls(size, "vectors", encoder or model)
        return cls(size, BM25)

    def __str__(self) -> str:
        if self.method == "all":
            return "none: the model scores every pair"
        return f"the best {self.size:,} by {'cosine' if self.encoder else 'BM25'}"


class Encoded(NamedTuple):
    """Texts, with whichever embeddings a search needs. None is computed twice."""

    texts: list[str]
    for_scoring: np.ndarray  # [texts, dim]. `dim` is 0 unless the model is sbert.
    for_shortlist: np.ndarray  # Likewise, for the shortlist's encoder.

    def part(self, rows: slice) -> "Encoded":
        return Encoded(self.texts[rows], self.for_scoring[rows], self.for_shortlist[rows])


class Searcher:
    """Searches `texts`, which are distinct. For `most_postings`, see `BM25Index`."""

    def __init__(
        self,
        model: "Model",
        shortlist: Shortlist,
        texts: list[str],
        most_postings: int | None = None,
    ) -> None:
        if shortlist.method == "all":
            log.info(f"Scoring all {len(texts):,} distinct texts, with no shortlist.")
        else:
            log.info(f"Shortlisting {shortlist} of {len(texts):,} distinct texts.")
        self.model, self.shortlist = model, shortlist
        self.candidates = self.encode(texts)
        self.by_words = BM25Index(texts, most_postings) if shortlist.method == BM25 else None
        self.by_vectors = VectorIndex(self.candidates.for_shortlist) if shortlist.encoder else None

    def encode(self, texts: list[str]) -> Encoded:
        nothing, encoder = np.empty((len(texts), 0), np.float32), self.shortlist.encoder
        own = self.model.embed(texts) if self.model.embeds else nothing
        if encoder is self.model:
            return Encoded(texts, own, own)
        return Encoded(texts, own, encoder.embed(texts) if encoder else nothing)

    def find(self, queries: Encoded, spare: int = 0) -> Found:
        """Each query's shortlist, with up to `spare` more for a caller that will drop some."""
        if self.by_words:
            return self.by_words.search(queries.texts, self.shortlist.size + spare)
        if self.by_vectors:
            return self.by_vectors.search(queries.for_shortlist, self.shortlist.size + spare)
        everything = np.tile(np.arange(len(self.candidates.texts)), (len(queries.texts), 1))
        return Found(everything, np.zeros(everything.shape, np.float32))

    def score(self, queries: Encoded, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """`float32[pairs]`: the query in each of `rows` against the candidate at its position."""
        scores, texts = np.empty(len(rows), np.float32), self.candidates.texts
        for step in steps(len(rows), PAIRS_A_STEP, "Scoring"):
            a, b = rows[step], positions[step]
            if self.model.embeds:
                vectors = queries.for_scoring[a], self.candidates.for_scoring[b]
                scores[step] = self.model.compare(*vectors)
            else:
                pairs = [(queries.texts[i], texts[j]) for i, j in zip(a, b, strict=True)]
                scores[step] = self.model.score(pairs)
        return scores


def require_readable(texts: list[str], *models: "Model | None") -> None:
    """To a model, all the texts of a script that it does not know are alike."""
    sample = texts[:: len(texts) // _SAMPLE_TEXTS + 1]
    for model in filter(None, dict.fromkeys(models)):
        if (unreadable := len(sample) - model.can_read(sample).sum()) > len(sample) / 2:
            raise UserError(
                f"{model.path} cannot read these texts: in {unreadable / len(sample):.0%} of them, "
                f"most tokens are unknown to it. Use a model for their language, such as "
                f"{_MULTILINGUAL}."
            )
