"""Finds the nearest embeddings by cosine, with Faiss."""

import numpy as np

from kmatch.indexes.bm25 import Found
from kmatch.progress import steps

MOST_EXACT_VECTORS = 20_000

_LINKS, _BUILD_BREADTH, _SEARCH_BREADTH = 16, 40, 64  # HNSW's M, efConstruction and efSearch.
_VECTORS_PER_STEP = 50_000


class VectorIndex:
    """Searches by cosine: exactly up to `MOST_EXACT_VECTORS`, and with an HNSW graph beyond.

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
        for step in steps(self.size, _VECTORS_PER_STEP, "Indexing"):
            self._index.add(unit_vectors(vectors[step]))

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
    vectors = vectors.astype(np.float32, copy=False)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors / np.maximum(lengths, 1e-12)
