"""The answers that each of very many questions is likeliest to be confused with, best first."""

from collections.abc import Iterator, Sequence

import numpy as np

from kmatch.indexes.bm25 import BM25Index
from kmatch.indexes.vectors import VectorIndex

MOST_POSTINGS = 2000
_CHUNK = 128


def by_words(questions: Sequence[str], answers: Sequence[str], depth: int) -> Iterator[np.ndarray]:
    """Searches by BM25, in linear time, among the answers that share a word with the question."""
    for positions, _ in BM25Index(answers, MOST_POSTINGS).matches(questions, depth):
        yield positions


def by_vectors(questions: np.ndarray, answers: np.ndarray, depth: int) -> Iterator[np.ndarray]:
    index = VectorIndex(answers)
    for start in range(0, len(questions), _CHUNK):
        yield from index.search(questions[start : start + _CHUNK], depth).positions
