"""What an index holds: the documents, their passages, and each passage's vector and terms."""

import dataclasses
import functools
import hashlib
import itertools
import json
import logging
from pathlib import Path
from typing import Any, Self

import numpy as np

from kmatch.data.arrays import Ragged
from kmatch.formats.cells import UncomputedFormula
from kmatch.indexes.term_index import TermIndex
from kmatch.indexes.terms import Terms, stop_words_of
from kmatch.indexes.vectors import unit_vectors
from kmatch.inference.model import DOCUMENT, Model
from kmatch.inference.readability import require_readable
from kmatch.progress import steps
from kmatch.search.documents.corpus import Corpus, Document, require_distinct
from kmatch.search.documents.passages import passages_of
from kmatch.storage import indexes, tunings

_PASSAGES_PER_STEP = 2048
_SPREAD_SAMPLE, _USUAL_SPREAD, _USUAL_SPREAD_WEIGHT = 512, 0.05, 4

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Contents:
    """The data of an index, in memory or memory-mapped.

    Attributes:
        notes: What the manifest says: the `encoder`, the `language` and its `stop_words`, the
            `spread` of the passages' cosines, the corpus' column `names` and its `text_column`.
        ids: Each document's id, in UTF-8.
        records: Each document's title, text and cells, as JSON.
        spans: `[passages, 3]`, each one's document, start and end, in the order of documents.
        hashes: A `[passages]` digest of the text that was embedded.
        vectors: `float32[passages, dim]` unit vectors. With no encoder, `dim` is 0.
        by_terms: The passages' BM25 index.
    """

    notes: dict[str, Any]
    ids: Ragged
    records: Ragged
    spans: np.ndarray
    hashes: np.ndarray
    vectors: np.ndarray
    by_terms: TermIndex

    @classmethod
    def build(
        cls,
        corpus: Corpus,
        encoder: Model | None,
        language: str,
        earlier: Self | None = None,
        keeps_statistics: bool = False,
    ) -> Self:
        """Indexes `corpus`, and embeds only the passages that the `earlier` index lacks.

        With `keeps_statistics`, the rarities of terms and the spread of cosines stay those of
        `earlier`, so that no score changes, until half the corpus differs from the one they fit.
        """
        if earlier and earlier.notes["encoder"] != identity_of(encoder):
            earlier = None
        known = {key: at for at, key in enumerate(earlier.hashes.tolist())} if earlier else {}

        def are_too_long(texts: list[str]) -> np.ndarray:
            new = ["" if _hash(text) in known else text for text in texts]
            if not encoder:
                return np.zeros(len(texts), bool)
            return encoder.limit.exceeded(encoder.limit.as_read(new, DOCUMENT))

        passages = passages_of(corpus.documents, are_too_long)
        texts = [passage.searched for passage in passages]
        hashes = list(map(_hash, texts))
        before = np.array([known.get(key, -1) for key in hashes])
        added = int((before < 0).sum())
        log.info(
            f"Indexing {len(corpus.documents):,} documents, as {len(texts):,} passages"
            + (f", of which {added:,} are new." if earlier else ".")
        )
        vectors = _vectors(encoder, texts, before, earlier)

        removed = len(known.keys() - set(hashes))
        drift = earlier.notes["drift"] + max(added, removed) if earlier else 0
        is_kept = earlier and earlier.notes["language"] == language and 2 * drift < len(texts)
        lender = earlier if keeps_statistics and is_kept else None
        are_sentences = np.array([passage.is_sentence for passage in passages])
        terms = Terms(language, stop_words_of(language))
        notes = {
            "encoder": identity_of(encoder),
            "language": language,
            "stop_words": terms.stop_words,
            "spread": lender.notes["spread"] if lender else _spread(vectors),
            "drift": drift if lender else 0,  # The passages changed since the statistics were fit.
            "names": corpus.names,
            "text_column": corpus.text_column,
        }
        return cls(
            notes,
            Ragged.of_bytes([each.id.encode(errors="replace") for each in corpus.documents]),
            Ragged.of_bytes([_as_json(each[1:]).encode() for each in corpus.documents]),
            np.array([passage[:3] for passage in passages], np.int64),
            np.array(hashes, np.uint64),
            vectors,
            TermIndex.of(texts, are_sentences, terms, lender.by_terms if lender else None),
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        notes, arrays = indexes.read_index(folder)

        def part(name: str, kind: Any) -> Any:
            return kind(*(arrays[f"{name}.{field.name}"] for field in dataclasses.fields(kind)))

        return cls(
            notes,
            part("ids", Ragged),
            part("records", Ragged),
            arrays["spans"],
            arrays["hashes"],
            arrays["vectors"],
            part("by_terms", TermIndex),
        )

    def save(self, folder: Path) -> None:
        arrays = {"spans": self.spans, "hashes": self.hashes, "vectors": self.vectors}
        for name in ("ids", "records", "by_terms"):
            part = getattr(self, name)
            arrays |= {f"{name}.{f.name}": getattr(part, f.name) for f in dataclasses.fields(part)}
        indexes.write_index(folder, self.notes, arrays)

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def terms(self) -> Terms:
        return Terms(self.notes["language"], self.notes["stop_words"])

    @functools.cached_property
    def all_ids(self) -> list[str]:
        joined, offsets = self.ids.values.tobytes(), self.ids.offsets.tolist()
        return [joined[start:end].decode() for start, end in itertools.pairwise(offsets)]

    @functools.cached_property
    def bounds(self) -> np.ndarray:
        """Where each document's passages start, and where the last end. Blank ones have none."""
        return np.flatnonzero(np.diff(self.spans[:, 0], prepend=-1, append=len(self)))

    @functools.cached_property
    def digests(self) -> np.ndarray:
        """A number that stands for the opening of each document that has passages."""
        return self.hashes[self.bounds[:-1]]

    @functools.cached_property
    def digests_by_id(self) -> dict[str, int]:
        ids = (self.all_ids[at] for at in self.spans[self.bounds[:-1], 0].tolist())
        return dict(zip(ids, self.digests.tolist(), strict=True))

    def require_distinct_ids(self) -> None:
        require_distinct([name for name in self.all_ids if name], "the corpus")

    def id_of(self, position: int) -> str:
        return self.ids[position].tobytes().decode()

    def document(self, position: int) -> Document:
        return Document(self.id_of(position), *json.loads(self.records[position].tobytes()))

    def corpus(self) -> Corpus:
        documents = list(map(self.document, range(len(self))))
        return Corpus(self.notes["names"], self.notes["text_column"], documents)


def identity_of(encoder: Model | None) -> list[str] | None:
    """Returns what an index's vectors depend on, besides the texts."""
    return [weights_of(encoder), encoder.metadata["precision"]] if encoder else None


def weights_of(encoder: Model) -> str:
    """Identifies an encoder. A run that kept its backbone as it came counts as that backbone."""
    run = encoder.source.run
    if run and not encoder.metadata["step"] and tunings.has_tuning(run):
        identity = run.training_manifest["identity"]
        if not (identity.get("pooling") or identity.get("init_from")):
            return identity["backbone"]
    return encoder.source.identity()


def _vectors(
    encoder: Model | None, texts: list[str], before: np.ndarray, earlier: Contents | None
) -> np.ndarray:
    """Returns the texts' unit vectors. `before` has each one's place in `earlier`, or -1."""
    if encoder is None:
        return np.empty((len(texts), 0), np.float32)
    # Texts of like length share a step, which wastes the least on padding.
    new = np.array(sorted(np.flatnonzero(before < 0), key=lambda at: len(texts[at])), int)
    if earlier:
        vectors = earlier.vectors[before]
    else:
        require_readable(texts, encoder)
        vectors = np.empty((len(texts), encoder.embed([]).shape[1]), np.float32)
    for step in steps(len(new), _PASSAGES_PER_STEP, "Embedding"):
        vectors[new[step]] = unit_vectors(encoder.embed([texts[at] for at in new[step]], DOCUMENT))
    return vectors


def _spread(vectors: np.ndarray) -> float:
    """Returns the standard deviation of the cosines between passages, which differs by encoder.

    A few passages say little, so the usual value counts as much as four of them.
    """
    sample = vectors[:: len(vectors) // _SPREAD_SAMPLE + 1]
    if len(sample) < 3 or not sample.size:
        return _USUAL_SPREAD
    measured = float((sample @ sample.T)[np.triu_indices(len(sample), 1)].std())
    return float(np.average([measured, _USUAL_SPREAD], weights=[len(sample), _USUAL_SPREAD_WEIGHT]))


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="ignore"), digest_size=8).digest())


def _plain(cell: Any) -> str | None:
    return None if isinstance(cell, UncomputedFormula) else str(cell)


_as_json = json.JSONEncoder(default=_plain).encode
