"""Tokenized pairs, as the later stages read them. Nothing here needs TensorFlow."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any, Self

import numpy as np

from kmatch.backbones import hub
from kmatch.data.arrays import Ragged
from kmatch.storage import artifacts, cache

RANDOM = "random"
EMBEDDINGS_FILE = "embeddings.npy"
_MODEL_SUFFIXES = (".json", ".txt", ".model", ".spm", ".safetensors", ".h5")


@dataclasses.dataclass(frozen=True)
class Tokens:
    """One split, row for row with its `Pairs`. All are int32, with no special tokens."""

    token_ids_a: Ragged
    word_ids_a: Ragged  # For each token, a hash of the word that it is part of.
    token_ids_b: Ragged
    word_ids_b: Ragged

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(*(Ragged.open(folder / f.name, np.int32) for f in dataclasses.fields(cls)))

    def __len__(self) -> int:
        return len(self.token_ids_a)

    def distinct_texts(self, rows: np.ndarray) -> tuple[Self, np.ndarray]:
        """The distinct texts of `rows`, two of like length to a pair, without their word ids.

        Also gives `[2, rows]`: each text's place among them, counting a, b, a, b.
        """
        sides = (self.token_ids_a, self.token_ids_b)
        texts = [[side[row].tobytes() for row in rows] for side in sides]
        distinct = sorted(dict.fromkeys(itertools.chain(*texts)), key=len)
        places = {text: place for place, text in enumerate(distinct)}

        def ragged(texts: list[bytes]) -> Ragged:
            offsets = np.cumsum([0, *map(len, texts)]) // np.dtype(np.int32).itemsize
            return Ragged(np.frombuffer(b"".join(texts), np.int32), offsets)

        distinct += [b""] * (len(distinct) % 2)
        a, b = ragged(distinct[::2]), ragged(distinct[1::2])
        return type(self)(a, a, b, b), np.array([[places[t] for t in side] for side in texts])


def number_texts(tokens: Tokens) -> np.ndarray:
    """`[2, pairs]`: a number from 0 for each text, the same where a matcher sees no difference."""
    sides = (tokens.token_ids_a, tokens.token_ids_b)
    hashes = (hash(side[row].tobytes()) for side in sides for row in range(len(tokens)))
    _, first_rows, numbers = np.unique(np.fromiter(hashes, np.int64), True, True)
    # By first appearance, since Python's hashes differ from one process to the next.
    return np.argsort(np.argsort(first_rows))[numbers].reshape(2, -1)


def load_embeddings(folder: Path) -> np.ndarray:
    """The table, as float32 `[vocabulary size, dim]`, memory-mapped."""
    return np.asarray(np.load(folder / EMBEDDINGS_FILE, mmap_mode="r"))


def tokens_fingerprint(
    data: Path, *, embeddings: str | None, backbone: str | None, max_length: int
) -> str:
    """Changes whenever `write_tokens` would write something else."""
    return artifacts.fingerprint(
        artifacts.read_manifest(data)["fingerprint"],
        embeddings and embeddings_identity(embeddings),
        backbone and model_identity(backbone),
        max_length,
    )


def require_findable(embeddings: str) -> None:
    if not (vector_file(embeddings) or hub.local_folder(embeddings)):
        hub.require_hub_name(embeddings, "--embeddings")


def embeddings_identity(embeddings: str) -> str:
    """What is on disk goes by its content, so that it can be moved; anything else by its name."""
    if embeddings == RANDOM:
        return RANDOM
    path = vector_file(embeddings)
    return cache.content_digest(path) if path else model_identity(embeddings)


def model_identity(name: str) -> str:
    folder = hub.local_folder(name)
    if folder is None:
        return hub.hub_name(name)
    if (run := artifacts.Run(folder)).best_checkpoint.is_file():
        return cache.content_digest(run.best_checkpoint)
    # Not every file: a folder may also hold a trainer's checkpoints, or the run itself.
    paths = [*folder.glob("*"), *folder.glob("[0-9]_*/*"), *folder.glob("assets/tokenizer/*")]
    return artifacts.fingerprint(
        {
            path.relative_to(folder).as_posix(): cache.content_digest(path)
            for path in paths
            if path.suffix in _MODEL_SUFFIXES and path.is_file()
        }
    )


def vector_file(embeddings: str) -> Path | None:
    path = Path(embeddings).expanduser()
    return path if path.is_file() else None


def describe(summary: dict[str, Any]) -> str:
    """The artifact's summary in two lines."""
    splits = summary["splits"]
    length_a, length_b = (splits["train"][side]["mean"] for side in ("lengths_a", "lengths_b"))

    def shares(key: str) -> str:
        return ", ".join(f"{split[key]:.1%} of {name}" for name, split in splits.items())

    return (
        f"Tokens: {summary['vocabulary_size']:,} from {summary['source']}; on average "
        f"{length_a:.0f} in text_a and {length_b:.0f} in text_b.\n"
        f"Unknown tokens: {shares('unknown_share')}. "
        f"Texts cut at {summary['max_length']} tokens: {shares('truncated_share')}."
    )
