"""Searches texts by their words with BM25, without TensorFlow."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex
import scipy  # Loads a submodule on its first use, which keeps this import cheap.

from kmatch.formats.cells import caseless

# A served FAQ splits words by these too, so they keep to what RE2 also understands.
BETWEEN_WORDS = r"[^\p{L}\p{M}\p{N}]+"
CHARACTER_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*"
QUERY_BYTES, QUERY_WORDS = 4096, 256  # BM25 reads no more of a query.
MINING_POSTINGS = 2000  # The `most_postings` with which hard negatives are searched for.

_BETWEEN_WORDS, _CHARACTER_WORD = regex.compile(BETWEEN_WORDS), regex.compile(CHARACTER_WORD)
K1, B = 1.5, 0.75  # BM25's saturation of repeated words, and its correction for length.
_QUERIES_A_PRODUCT = 64


class Found(NamedTuple):
    """Holds search results as `[queries, k]`, best first. `k` is at most the number of texts."""

    positions: np.ndarray
    scores: np.ndarray


def words(text: str) -> list[str]:
    """Returns the case-folded runs of letters and digits.

    In scripts without spaces, each character is a word.
    """
    return _CHARACTER_WORD.sub(r" \g<0> ", _BETWEEN_WORDS.sub(" ", caseless(text))).split()


class BM25Index:
    """Implements Lucene's BM25 with no stemming or stop words, so that it suits any language.

    A search is exact by default, and a query's time then grows with the number of texts. With
    `most_postings`, a word counts only for that many texts, those in which it weighs most. That
    bounds a query's time, so searching for as many queries as there are texts takes linear time.
    """

    def __init__(self, texts: Sequence[str], most_postings: int | None = None) -> None:
        self.size = len(texts)
        self.word_ids = ids = {"": 0}  # No text has word 0, so an export gives it to unknown words.
        documents = [[ids.setdefault(word, len(ids)) for word in words(text)] for text in texts]
        self._weights = _bm25_weights(count_matrix(documents, len(ids)))  # [words, texts]
        if most_postings:
            _keep_largest(self._weights, most_postings)

    @property
    def postings(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The inverted index as `starts, positions, weights`.

        The texts and weights of word w run from `starts[w]` to `starts[w + 1]`.
        """
        return self._weights.indptr, self._weights.indices, self._weights.data

    def pair_scores(self, queries: Sequence[str], positions: Sequence[int]) -> np.ndarray:
        """Returns each query's score for the text at its position, `float32[pairs]`."""
        asked = list(map(functools.cache(self._known_words), queries))
        pairs = np.repeat(np.arange(len(asked)), list(map(len, asked)))
        if not len(pairs):
            return np.zeros(len(asked), np.float32)
        word_ids = np.fromiter(itertools.chain.from_iterable(asked), np.int64)
        found = self._weights.T.tocsr()[np.asarray(positions)[pairs], word_ids]
        return np.bincount(pairs, found, len(asked)).astype(np.float32)

    def search(self, queries: Sequence[str], k: int) -> Found:
        """Returns each query's best `k` texts. Ties keep their order, also at a score of 0."""
        k = min(k, self.size)
        found = Found(np.empty((len(queries), k), np.int64), np.zeros((len(queries), k), "f"))
        for at, (positions, scores) in enumerate(self.matches(queries, k) if k else ()):
            found.scores[at, : len(scores)] = scores
            if len(positions) < k:
                positions = np.append(positions, np.setdiff1d(np.arange(k), positions))[:k]
            found.positions[at] = positions
        return found

    def matches(self, queries: Sequence[str], k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the positions and scores of each query's best `k` texts that share a word."""
        for start in range(0, len(queries), _QUERIES_A_PRODUCT):
            asked = list(map(self._known_words, queries[start : start + _QUERIES_A_PRODUCT]))
            product = count_matrix(asked, len(self.word_ids)) @ self._weights  # [queries, texts]
            for first, end in itertools.pairwise(product.indptr.tolist()):
                positions, scores = product.indices[first:end], product.data[first:end]
                if len(scores) > k:
                    good = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
                    positions, scores = positions[good], scores[good]
                best = np.lexsort((positions, -scores))[:k]
                yield positions[best], scores[best]

    def _known_words(self, query: str) -> list[int]:
        start = query.encode(errors="ignore")[:QUERY_BYTES].decode(errors="ignore")
        return [self.word_ids[w] for w in words(start)[:QUERY_WORDS] if w in self.word_ids]


def count_matrix(texts: list[list[int]], vocabulary_size: int) -> "scipy.sparse.csr_array":
    """Returns a sparse `[texts, words]` matrix that stores a 1 for each word, in text order.

    A product with it thus adds up a query's weights in the same order as an export does.
    """
    columns = np.fromiter(itertools.chain.from_iterable(texts), np.int32)
    starts = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    ones = np.ones(len(columns), np.float32)
    return scipy.sparse.csr_array((ones, columns, starts), (len(texts), vocabulary_size))


def _bm25_weights(counts: "scipy.sparse.csr_array") -> "scipy.sparse.csr_array":
    """Turns `[texts, words]` counts into `[words, texts]` weights."""
    lengths = np.diff(counts.indptr)
    weights = counts.T.tocsr()
    weights.sum_duplicates()
    if weights.nnz:
        holders = np.diff(weights.indptr)  # [words]: how many texts have each
        idf, halfway = rarity(holders, len(lengths)), saturation(lengths, lengths.mean())
        weights.data *= idf.repeat(holders) / (weights.data + halfway[weights.indices])
    return weights


def rarity(holders: np.ndarray, texts: int) -> np.ndarray:
    """Returns the inverse document frequency of words that so many of the texts hold."""
    return np.log1p((texts - holders + 0.5) / (holders + 0.5))


def saturation(lengths: np.ndarray, mean_length: float) -> np.ndarray:
    """Returns, for texts of these lengths, the count at which a word has half its most weight."""
    return K1 * (1 - B + B * lengths / mean_length)


def _keep_largest(matrix: "scipy.sparse.csr_array", count: int) -> None:
    """Removes all but the `count` largest values of each row."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argsort(-values, kind="stable")[count:]] = 0
    matrix.eliminate_zeros()
