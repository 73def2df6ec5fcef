"""Embeds records with a pretrained encoder that suits their language, and keeps the vectors."""

import hashlib
import logging
from pathlib import Path

import numpy as np

from kmatch.data.languages import languages_in
from kmatch.errors import UserError, explaining_missing_packages
from kmatch.indexes.vectors import unit_vectors
from kmatch.inference.model import TEXTS_PER_CALL, Model
from kmatch.inference.readability import can_read
from kmatch.inference.sources import EncoderSource
from kmatch.progress import steps
from kmatch.settings.matchers import MINILM, MULTILINGUAL_MINILM
from kmatch.storage import artifacts, cache

_FEWEST_WORTH_KEEPING = 2000

log = logging.getLogger(__name__)


@explaining_missing_packages(
    "pass a portable export as `model`, which link can use with `shortlist=bm25`"
)
def default_encoder(texts: list[str], precision: str | None) -> Model | None:
    """Loads the encoder for the texts' language, or returns None if it cannot be had."""
    name = MULTILINGUAL_MINILM if languages_in(sorted(set(texts))).needs_multilingual else MINILM
    try:
        return Model.load(EncoderSource(f"hf://{name}"), precision or "auto")
    except UserError as error:
        log.warning(
            f"Warning: only spelling is compared, so rewordings are missed. {error.message}"
        )
        return None


class Meanings:
    """Gives each text a unit vector, which is zero if the encoder cannot read the text.

    Args:
        encoder: A bi-encoder, or None for vectors of no length.
        earlier: An earlier output file, whose rows' vectors may still be in the cache.
        output: The file that is being made. The vectors are cached under its path.
    """

    def __init__(
        self, encoder: Model | None, earlier: Path | None = None, output: Path | None = None
    ) -> None:
        self.encoder, self._earlier, self._output = encoder, earlier, output
        self.dim = encoder.embed([]).shape[1] if encoder else 0

    def of(self, texts: list[str]) -> np.ndarray:
        """Returns `float16[texts, dim]`."""
        vectors = np.zeros((len(texts), self.dim), np.float16)
        if not self.encoder:
            return vectors
        digests = (hashlib.blake2b(t.encode(errors="ignore"), digest_size=8) for t in texts)
        hashes = np.frombuffer(b"".join(digest.digest() for digest in digests), np.uint64)
        is_new = np.ones(len(texts), bool)
        if self._earlier and (path := self._cache_file(self._earlier)).exists():
            with np.load(path) as kept:
                _, own, theirs = np.intersect1d(hashes, kept["hashes"], return_indices=True)
                vectors[own], is_new[own] = kept["vectors"][theirs], False
        new = np.flatnonzero(is_new)
        for step in steps(len(new), TEXTS_PER_CALL, "Encoding"):
            some = [texts[row] for row in new[step]]
            readable = can_read(self.encoder, some)[:, None]
            vectors[new[step]] = readable * unit_vectors(self.encoder.embed(some))
        if self._output and len(texts) >= _FEWEST_WORTH_KEEPING:
            with artifacts.whole(self._cache_file(self._output)) as draft:
                np.savez(draft, hashes=hashes, vectors=vectors)
        return vectors

    def _cache_file(self, output: Path) -> Path:
        assert self.encoder
        model = self.encoder.source.identity(), self.encoder.metadata["precision"]
        key = artifacts.fingerprint(*model, str(output.resolve()))
        return cache.cache_folder() / "vectors" / f"{key}.npz"
