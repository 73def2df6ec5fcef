"""Scores how alike two records are with no labels, by their spelling, meaning and codes."""

import collections
import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from kmatch.formats import records
from kmatch.indexes.vectors import unit_vectors
from kmatch.inference.model import QUERY, Encoded
from kmatch.linkage.unlabelled.meanings import Meanings
from kmatch.linkage.unlabelled.wording import Wording, wording_of
from kmatch.progress import steps

# A pair loses this share of its score if each text has a code that the other lacks.
_CODE_CONFLICT = 0.2
_SKETCH_DIM, _BUCKETS = 256, 1 << 20
_MEANING_IN_VECTORS, _MEANING_IN_SCORES, _CODE_IN_SCORES = 0.35, 0.2, 0.5
_SHORTEST_CODE, _TELLING_CODE, _FEW_HOLDERS = 4, 8, 3
_TEXTS_PER_STEP = 16_384
_SPELLED_CHARACTERS = 4096


class Cosines(NamedTuple):
    """Several cosines for each of some pairs of records."""

    meaning: np.ndarray  # [pairs]
    whole: np.ndarray  # [pairs]: of the 3-grams of all their columns together
    columns: np.ndarray  # [columns, pairs]: of each column's 3-grams
    weights: np.ndarray  # [columns, pairs]: each column's say, which is 0 if a cell is blank

    @property
    def by_column(self) -> np.ndarray:
        return (self.weights * self.columns).sum(axis=0) / np.maximum(
            self.weights.sum(axis=0), 1e-9
        )


class Likeness:
    """A model that is fitted to the distinct `texts` that it will compare, and scores from 0 to 1.

    Its embeddings, for the shortlist, join a text's meaning to a random projection of its spelling.

    Args:
        texts: The records, each with `columns` cells.
        columns: How many cells a record has.
        meanings: The source of the vectors of meaning.
    """

    embeds = symmetric = True

    def __init__(self, texts: list[str], columns: int, meanings: Meanings) -> None:
        self.texts, self.columns, self.meanings = texts, columns, meanings
        self._row_of = {text: row for row, text in enumerate(texts)}
        counts, weights, self.is_figure = [], [], []
        for column in range(columns):
            cells = [records.cells_of(text, columns)[column] for text in texts]
            numbers: dict[str, int] = {}
            rows = np.array([numbers.setdefault(cell, len(numbers)) for cell in cells], np.int64)
            counts.append(_trigrams(list(numbers))[rows])
            weights.append(_information(rows[np.diff(counts[-1].indptr) > 0]))
            self.is_figure.append(_are_figures(list(numbers)[:1000]))
        self._column_weights = np.array(weights, np.float32)
        self._whole = _weighted(sum(counts))
        self._by_column = list(map(_weighted, counts)) if columns > 1 else [self._whole]

    def encode(self, texts: list[str], side: str = QUERY) -> Encoded:
        dim = self.meanings.dim
        vectors = np.pad(self.meanings.of(texts), [(0, 0), (0, _SKETCH_DIM)])
        shares = self._column_weights / max(self._column_weights.sum(), 1e-9)
        for step in steps(len(texts), _TEXTS_PER_STEP, "Spelling"):
            rows = self._rows(texts[step])
            by_column = zip(shares, self._by_column, strict=True)
            spelling = sum((share * each[rows] for share, each in by_column), self._whole[rows])
            sketch = unit_vectors((spelling @ _projection()).toarray())
            meaning = vectors[step, :dim].astype(np.float32) * math.sqrt(_MEANING_IN_VECTORS)
            vectors[step] = np.hstack([meaning, sketch * math.sqrt(1 - _MEANING_IN_VECTORS)])
        return Encoded(np.array(texts, object), vectors)

    def cosines(self, a: Encoded, b: Encoded) -> Cosines:
        rows_a, rows_b = self._rows(a.texts), self._rows(b.texts)

        def cosine(matrix: Any) -> np.ndarray:
            return matrix[rows_a].multiply(matrix[rows_b]).sum(axis=1)

        def are_filled(matrix: Any) -> np.ndarray:
            ends = matrix.indptr
            return (ends[rows_a + 1] > ends[rows_a]) & (ends[rows_b + 1] > ends[rows_b])

        u, v = (side.embeddings[:, : self.meanings.dim].astype(np.float32) for side in (a, b))
        meaning = np.clip(np.einsum("ij,ij->i", u, v) / _MEANING_IN_VECTORS, 0, 1)
        columns = np.array(list(map(cosine, self._by_column)))
        weights = self._column_weights[:, None] * np.array(list(map(are_filled, self._by_column)))
        return Cosines(
            meaning, cosine(self._whole) if self.columns > 1 else columns[0], columns, weights
        )

    def score_encoded(self, a: Encoded, b: Encoded) -> np.ndarray:
        cosines = self.cosines(a, b)
        if not all(self.is_figure):  # Two sources seldom give one price, so figures get no column.
            cosines.weights[self.is_figure] = 0
        by_column = np.where(cosines.weights.any(axis=0), cosines.by_column, cosines.whole)
        share = _MEANING_IN_SCORES if self.meanings.dim else 0
        likeness = share * cosines.meaning + (1 - share) * (cosines.whole + by_column) / 2
        found = np.array(list(map(self._compare_codes, a.texts, b.texts))).reshape(-1, 2)
        shared, conflicts = found.T
        raised = 1 - (1 - likeness) * (1 - _CODE_IN_SCORES * shared)
        return np.minimum(raised, 1) * (1 - _CODE_CONFLICT * conflicts)

    def _compare_codes(self, text_a: str, text_b: str) -> tuple[float, bool]:
        """Returns the worth of the best code that both have, and whether their codes conflict."""
        (codes_a, squeezed_a), (codes_b, squeezed_b) = self._codes[text_a], self._codes[text_b]
        best, lacking = 0.0, 0
        for codes, other in ((codes_a, squeezed_b), (codes_b, squeezed_a)):
            best = max([best, *(worth for code, worth in codes if code in other)])
            lacking += any(_is_other_model(code, other) for code, _ in codes)
        return best, lacking == 2

    @functools.cached_property
    def _codes(self) -> dict[str, tuple[list[tuple[str, float]], str]]:
        """For each text, its codes with the worth of each, and its words without spaces."""
        found = {}
        for text in self.texts:
            wording = Wording(text[:_SPELLED_CHARACTERS])
            codes = [w for w in wording.numbers if len(w) >= _SHORTEST_CODE and not w.isalpha()]
            found[text] = codes, "".join(wording.words)
        holders = collections.Counter(code for codes, _ in found.values() for code in codes)
        worth = {
            code: min(len(code) / _TELLING_CODE, 1) * min(_FEW_HOLDERS / count, 1)
            for code, count in holders.items()
        }
        return {t: ([(c, worth[c]) for c in codes], joined) for t, (codes, joined) in found.items()}

    def _rows(self, texts: Any) -> np.ndarray:
        return np.fromiter(map(self._row_of.__getitem__, texts), np.int64, len(texts))


def _is_other_model(code: str, text: str) -> bool:
    """Returns whether a model number is missing from a text. Its last two letters may differ."""
    is_model = len(code) > _SHORTEST_CODE and code.isalnum() and not code.isdigit()
    return is_model and code[: max(_SHORTEST_CODE + 1, len(code) - 2)] not in text


def _trigrams(cells: list[str]) -> Any:
    """Returns a sparse `[cells, buckets]` matrix of the hashed 3-grams of each cell's words."""
    from sklearn.feature_extraction.text import HashingVectorizer  # It is slow to import.

    vectorizer = HashingVectorizer(
        preprocessor=lambda cell: " ".join(wording_of(cell[:_SPELLED_CHARACTERS]).words),
        analyzer="char_wb",
        ngram_range=(3, 3),
        n_features=_BUCKETS,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )
    cells = cells or [""]  # The vectorizer refuses an empty list.
    parts = (vectorizer.transform(cells[s]) for s in steps(len(cells), _TEXTS_PER_STEP, "Spelling"))
    return scipy.sparse.csr_array(scipy.sparse.vstack(list(parts)))


def _weighted(counts: Any) -> Any:
    """Gives each 3-gram that a row has its inverse document frequency, and each row length 1."""
    holders = np.bincount(counts.indices, minlength=_BUCKETS)
    rarities = (1 + np.log((counts.shape[0] + 1) / (holders + 1))).astype(np.float32)
    weighted = scipy.sparse.csr_array(
        (rarities[counts.indices], counts.indices, counts.indptr), counts.shape
    )
    lengths = np.sqrt(weighted.power(2).sum(axis=1))
    weighted.data /= np.repeat(lengths, np.diff(weighted.indptr))
    return weighted


def _information(values: np.ndarray) -> float:
    """Returns how surprising it is that two random rows have the same value, in nats."""
    counts = np.bincount(values).astype(np.float64)
    total = len(values) + 20  # Adding 20 distinct values steadies it on small tables.
    chance = (counts * (counts - 1)).sum() / total**2 + 1 / total
    return max(-math.log(chance), 0.1)


def _are_figures(cells: list[str]) -> bool:
    filled = list(filter(None, cells))
    return sum(any(map(str.isalpha, cell)) for cell in filled) < 0.1 * len(filled)


@functools.cache
def _projection() -> Any:
    """Returns a sparse matrix that adds each bucket to a random dimension, with a random sign."""
    random = np.random.default_rng(0)
    signs = random.choice(np.array([-1, 1], np.float32), _BUCKETS)
    columns = random.integers(_SKETCH_DIM, size=_BUCKETS, dtype=np.int32)
    return scipy.sparse.csr_array(
        (signs, columns, np.arange(_BUCKETS + 1)), (_BUCKETS, _SKETCH_DIM)
    )
