"""Tokenized pairs, as the later stages read them. Nothing here needs TensorFlow."""

import dataclasses
import itertools
from pathlib import Path
from typing import Self

import numpy as np

from kmatch.data.arrays import Ragged

RANDOM = "random"
EMBEDDINGS_FILE = "embeddings.npy"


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
