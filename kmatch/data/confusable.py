"""The answers that each of very many questions is likeliest to be confused with, best first."""

from collections.abc import Iterator, Sequence

import numpy as np

from kmatch.data.indexes import BM25Index, VectorIndex

MOST_POSTINGS = 2000
_CHUNK = 128


def by_words(questions: Sequence[str], answers: Sequence[str], depth: int) -> Iterator[np.ndarray]:
    """BM25, among the answers that share a word with the question.

    A word counts only for the `MOST_POSTINGS` answers in which it weighs most. Scoring every
    answer for every question, as `BM25Index.search` does, takes quadratic time.
    """
    from scipy import sparse  # Slow to import, and --help never needs it.

    index = BM25Index(answers)
    starts, positions, weights = index.postings
    shape = (len(starts) - 1, len(answers))  # [words, answers]
    matrix = sparse.csr_array((weights, positions, starts), shape, copy=True)
    for word in np.flatnonzero(np.diff(starts) > MOST_POSTINGS):
        own = matrix.data[starts[word] : starts[word + 1]]
        own[np.argsort(-own, kind="stable")[MOST_POSTINGS:]] = 0
    matrix.eliminate_zeros()

    for start in range(0, len(questions), _CHUNK):
        ids = list(map(index.known_words, questions[start : start + _CHUNK]))
        columns = np.array([word for row in ids for word in row], np.int32)
        rows = np.cumsum([0, *map(len, ids)], dtype=np.int32)
        counts = (np.ones(len(columns), np.float32), columns, rows)
        scores = sparse.csr_array(counts, (len(ids), matrix.shape[0])) @ matrix
        ends = scores.indptr[1:-1]
        for row in zip(np.split(scores.indices, ends), np.split(scores.data, ends), strict=True):
            yield _best(*row, depth)


def _best(positions: np.ndarray, scores: np.ndarray, depth: int) -> np.ndarray:
    if len(scores) > depth:
        good = scores >= np.partition(scores, -depth)[-depth]
        positions, scores = positions[good], scores[good]
    return positions[np.lexsort((positions, -scores))[:depth]]


def by_vectors(questions: np.ndarray, answers: np.ndarray, depth: int) -> Iterator[np.ndarray]:
    index = VectorIndex(answers)
    for start in range(0, len(questions), _CHUNK):
        yield from index.search(questions[start : start + _CHUNK], depth).positions
