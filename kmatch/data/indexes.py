"""Finding each query's likeliest texts, by their words or their vectors. Needs no TensorFlow."""

import functools
import itertools
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
import scipy  # Loads a submodule on its first use, which keeps this import cheap.

# A served FAQ splits words by these too, so they keep to what RE2 also understands.
BETWEEN_WORDS = r"[^\p{L}\p{M}\p{N}]+"
CHARACTER_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*"
QUERY_BYTES, QUERY_WORDS = 4096, 256  # BM25 reads no more of a query.
MOST_EXACT_VECTORS = 20_000

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_BETWEEN_WORDS, _CHARACTER_WORD = regex.compile(BETWEEN_WORDS), regex.compile(CHARACTER_WORD)
_LINKS, _BUILD_BREADTH, _SEARCH_BREADTH = 16, 40, 64  # HNSW's M, efConstruction and efSearch.


class Found(NamedTuple):
    """Both are `[queries, k]`, best first. `k` is at most the number of indexed texts."""

    positions: np.ndarray
    scores: np.ndarray


def words(text: str) -> list[str]:
    """Runs of letters and digits, folded. In scripts without spaces, each character is a word."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    text = unicodedata.normalize("NFKC", text.casefold())
    return _CHARACTER_WORD.sub(r" \g<0> ", _BETWEEN_WORDS.sub(" ", text)).split()


class BM25Index:
    """Lucene's BM25 (k1 1.5, b 0.75) with no stemming and no stop words, so for any language."""

    def __init__(self, texts: Sequence[str]) -> None:
        import bm25s  # Slow to import, and most commands never need it.

        self.size = len(texts)
        self.word_ids = ids = {"": 0}  # Never empty, which bm25s cannot take.
        documents = [[ids.setdefault(word, len(ids)) for word in words(text)] for text in texts]
        self._bm25 = bm25s.BM25()
        with np.errstate(invalid="ignore"):  # The mean length is 0 if no text has a word.
            self._bm25.index((documents or [[]], ids), show_progress=False)

    @property
    def postings(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`starts, positions, weights`: word w has those from `starts[w]` to `starts[w + 1]`."""
        matrix = self._bm25.scores
        return matrix["indptr"], matrix["indices"], matrix["data"]

    def scores(self, query: str) -> np.ndarray:
        """`float32[texts]`, 0 for a text that shares no word with the query."""
        return self._bm25.get_scores_from_ids(self.known_words(query))[: self.size]

    def pair_scores(self, queries: Sequence[str], positions: Sequence[int]) -> np.ndarray:
        """`float32[pairs]`: each query's score for the text at its position."""
        starts, texts, weights = self.postings
        by_word = scipy.sparse.csr_array((weights, texts, starts), (len(starts) - 1, self.size))
        asked = list(map(functools.cache(self.known_words), queries))
        pairs = np.repeat(np.arange(len(asked)), list(map(len, asked)))
        if not len(pairs):
            return np.zeros(len(asked), np.float32)
        word_ids = np.fromiter(itertools.chain.from_iterable(asked), np.int64)
        found = by_word.T.tocsr()[np.asarray(positions)[pairs], word_ids]
        return np.bincount(pairs, found, len(asked)).astype(np.float32)

    def known_words(self, query: str) -> list[int]:
        start = query.encode(errors="ignore")[:QUERY_BYTES].decode(errors="ignore")
        return [self.word_ids[w] for w in words(start)[:QUERY_WORDS] if w in self.word_ids]

    def search(self, queries: Sequence[str], k: int) -> Found:
        """Texts with equal scores keep their order, those that score 0 included."""
        shape = (len(queries), min(k, self.size))
        found = Found(np.empty(shape, np.int64), np.empty(shape, np.float32))
        for at, query in enumerate(queries if shape[1] else ()):
            scores = self.scores(query)
            good = np.flatnonzero(scores >= np.partition(scores, -shape[1])[-shape[1]])
            found.positions[at] = good[np.argsort(-scores[good], kind="stable")[:k]]
            found.scores[at] = scores[found.positions[at]]
        return found


class VectorIndex:
    """Nearest by cosine: exactly up to `MOST_EXACT_VECTORS`, and through an HNSW graph beyond.

    The same vectors in the same order give the same graph, on any number of threads.
    """

    def __init__(self, vectors: np.ndarray) -> None:
        import faiss  # Slow to import, and most commands never need it.

        self.size, dim = vectors.shape
        self._exact: faiss.Index = faiss.IndexFlatIP(dim)
        self._index: faiss.Index = self._exact
        if self.size > MOST_EXACT_VECTORS:
            graph = faiss.IndexHNSWFlat(dim, _LINKS, faiss.METRIC_INNER_PRODUCT)
            graph.hnsw.efConstruction, graph.hnsw.efSearch = _BUILD_BREADTH, _SEARCH_BREADTH
            self._index, self._exact = graph, graph.storage
        self._index.add(unit_vectors(vectors))

    def search(self, vectors: np.ndarray, k: int) -> Found:
        k = min(k, self.size)
        if k == 0:
            return Found(np.empty((len(vectors), 0), np.int64), np.empty((len(vectors), 0), "f"))
        vectors = unit_vectors(vectors)
        scores, positions = self._index.search(vectors, k)
        if (short := positions[:, -1] < 0).any():  # Their part of the graph had fewer than k.
            scores[short], positions[short] = self._exact.search(vectors[short], k)
        return Found(positions, scores)


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return (vectors / np.maximum(lengths, 1e-12)).astype(np.float32, copy=False)
