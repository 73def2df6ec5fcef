"""Numbers the distinct texts, and tells which are copies or near-copies of each other."""

import collections
import functools
import math
import sys
from collections.abc import Iterable

import numpy as np

from kmatch.formats.cells import folded
from kmatch.indexes.bm25 import words
from kmatch.mining.reading import Match


def wording(text: str) -> tuple[str, ...]:
    """Returns a text's words in order. Texts with the same wording count as copies."""
    text = folded(text)
    return tuple(map(sys.intern, words(text))) or (text,)


class Texts:
    """Numbers questions and answers together, in sorted order so that row order has no effect."""

    def __init__(self, matches: Iterable[Match], near_copy: float) -> None:
        self.strings = sorted({text for match in matches for text in match})
        self._numbers = {text: number for number, text in enumerate(self.strings)}
        self._near_copy = near_copy
        wordings = list(map(wording, self.strings))
        self._firsts: dict[tuple[str, ...], int] = {}
        # For each text, the first of its copies.
        self.originals = np.array([self._firsts.setdefault(w, n) for n, w in enumerate(wordings)])

        counts = collections.Counter(word for text in wordings for word in set(text))
        rarity = {word: at for at, word in enumerate(sorted(counts, key=counts.__getitem__))}
        self._words = [tuple(sorted(set(text), key=rarity.__getitem__)) for text in wordings]
        self._word_set = functools.lru_cache(1024)(lambda text: frozenset(self._words[text]))

    def __len__(self) -> int:
        return len(self.strings)

    def pairs(self, matches: Iterable[Match]) -> np.ndarray:
        """Returns the numbers of each question and its answer as a sorted `[pairs, 2]` array."""
        return np.array(sorted((self._numbers[a], self._numbers[b]) for a, b in matches))

    def copies_of(self, strings: Iterable[str]) -> np.ndarray:
        """Marks the texts that are copies of any of `strings`, `bool[texts]`."""
        return np.isin(self.originals, [self._firsts.get(wording(text), -1) for text in strings])

    def are_alike(self, text: int, other: int) -> bool:
        """Returns whether the Jaccard index of their words reaches `near_copy`."""
        sizes = len(self._words[text]), len(self._words[other])
        if min(sizes) / max(sizes) < self._near_copy:
            return False
        shared = len(self._word_set(text).intersection(self._words[other]))
        return shared / (sum(sizes) - shared) >= self._near_copy

    def rarest_words(self, text: int) -> tuple[str, ...]:
        """Returns enough of a text's rarest words that any near-copy's include one of them."""
        own = self._words[text]
        return own[: len(own) - math.floor(self._near_copy * len(own)) + 1]
