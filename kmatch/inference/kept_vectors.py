"""Embeds a fixed list of texts once, and keeps the vectors in the user's cache."""

import contextlib

import numpy as np

from kmatch.errors import UserError
from kmatch.indexes.vectors import unit_vectors
from kmatch.inference.model import Model
from kmatch.storage import artifacts, cache

_FEWEST_WORTH_KEEPING = 100


def embed_once(model: Model, texts: list[str], side: str) -> dict[str, np.ndarray]:
    """Returns the unit vector of each text that is not blank."""
    texts, path = sorted(set(filter(None, texts))), None
    if len(texts) >= _FEWEST_WORTH_KEEPING:
        with contextlib.suppress(UserError, OSError):  # A server may have nowhere to write.
            key = model.source.identity(), model.metadata["precision"], side, texts
            path = cache.cache_folder() / "vectors" / f"{artifacts.fingerprint(*key)}.npy"
    if path and path.exists():
        return dict(zip(texts, np.load(path), strict=True))
    vectors = unit_vectors(model.embed(texts, side))
    if path:
        with contextlib.suppress(OSError), artifacts.whole(path) as draft:
            np.save(draft, vectors)
    return dict(zip(texts, vectors, strict=True))
