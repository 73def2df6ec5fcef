"""Reads tokenized pairs for the later stages, without TensorFlow."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Self

import numpy as np

from kmatch.data.arrays import Ragged
from kmatch.data.numbering import number_by_first_row

RANDOM = "random"
EMBEDDINGS_FILE = "embeddings.npy"


@dataclasses.dataclass(frozen=True)
class Tokens:
    """Holds one split's int32 tokens, row for row with its `Pairs`, with no special tokens."""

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
        """Pairs up the distinct texts of `rows`, so that a bi-encoder embeds each only once.

        Returns:
            New pairs that hold each text once, shortest first. Their word ids are placeholders.
            Also `[2, rows]`: where each original text is among them. Text n is in new pair
            `n // 2`, on side a if n is even.
        """
        numbers, first_places = _number_texts(self, rows)
        sides = (self.token_ids_a, self.token_ids_b)
        texts = [sides[at // len(rows)][rows[at % len(rows)]] for at in first_places.tolist()]
        shortest_first = np.argsort(list(map(len, texts)), kind="stable")
        texts = [texts[number] for number in shortest_first]
        texts += [np.zeros(0, np.int32)] * (len(texts) % 2)
        a, b = (
            Ragged(np.concatenate(side), np.cumsum([0, *map(len, side)]))
            for side in (texts[::2], texts[1::2])
        )
        return type(self)(a, a, b, b), np.argsort(shortest_first)[numbers]


def number_texts(tokens: Tokens) -> np.ndarray:
    """Returns a number from 0 for each text, `[2, pairs]`. Texts with equal tokens share one."""
    return _number_texts(tokens, range(len(tokens)))[0]


def _number_texts(tokens: Tokens, rows: Collection[int]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the number of each text, `[2, rows]`, and each number's first flat index."""
    sides = (tokens.token_ids_a, tokens.token_ids_b)
    # Hashes stand in for the texts, which might not all fit in memory.
    hashes = (hash(side[row].tobytes()) for side in sides for row in rows)
    numbers, first_places = number_by_first_row(np.fromiter(hashes, np.int64))
    return numbers.reshape(2, -1), first_places


def load_embeddings(folder: Path) -> np.ndarray:
    """Memory-maps the embedding table, `float32[vocabulary size, dim]`."""
    return np.asarray(np.load(folder / EMBEDDINGS_FILE, mmap_mode="r"))
