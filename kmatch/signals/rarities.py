"""Weighs n-grams and words by how few texts have them, as TF-IDF does."""

from collections.abc import Iterable

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.progress import chunks
from kmatch.signals.evidence import BUCKET_BITS, bucket_of
from kmatch.signals.hashing import KINDS, hashed_terms
from kmatch.signals.spelling import spell

# A term in this few texts weighs as much as an unseen one. The table therefore shows nothing of a
# one-off name or code, and training's texts get no other weights than new texts will.
FEW_TEXTS = 2
SHAPE = (len(KINDS), 2**BUCKET_BITS)
_MOST_PAIRS = 5000


def count_rarities(*splits: Pairs) -> np.ndarray:
    """Returns each term's squared inverse document frequency, in a float32 table of `SHAPE`.

    The frequencies are those in the distinct texts of a sample of each split.
    """
    sampled = (pair for split in splits for pair in split.sample(_MOST_PAIRS))
    texts = sorted({text for pair in sampled for text in pair}, key=len)
    counts = np.full(SHAPE, FEW_TEXTS)
    for table, terms in zip(counts, _distinct_terms(texts), strict=True):
        hashes, frequencies = np.unique(terms, return_counts=True)
        np.maximum.at(table, bucket_of(np, hashes), frequencies)
    return np.square(np.log((len(texts) + FEW_TEXTS) / counts)).astype(np.float32)


def _distinct_terms(texts: Iterable[str]) -> list[np.ndarray]:
    """Returns the hashes of each kind of term, each as often as there are texts that have it."""
    found: list[list[np.ndarray]] = [[] for _ in KINDS]
    for chunk in chunks(texts, len, 1024, 1 << 17):
        for parts, hashes in zip(found, hashed_terms(np, spell(chunk)), strict=True):
            hashes = np.sort(hashes, axis=1)  # Each row now starts with padding.
            parts.append(hashes[:, 1:][hashes[:, 1:] != hashes[:, :-1]])
    return list(map(np.concatenate, found))
