"""Hashes the n-grams and words of a `Spelling`, with integer products that are meant to overflow.

A run of code points c[0], c[1], ... has the polynomial sum c[0] + c[1] * B + c[2] * B**2 + ...
Stored blends depend on these hashes, so the constants must never change.
"""

from types import ModuleType

import numpy as np

from kmatch.data.packing import Array
from kmatch.signals.spelling import WORD_WIDTH, Spelling

HASH_BITS = 30
MASK = 2**HASH_BITS - 1
KINDS = ("3-grams", "4-grams", "words", "word pairs")
_BASE, _MIXER = 1_000_003, 1_540_483_477


def hashed_terms(xp: ModuleType, spelling: Spelling) -> list[Array]:
    """Returns `[texts, terms]` hashes for each of `KINDS`. Each row ends with a 0, as padding."""
    characters, words = spelling.characters, word_sums(xp, spelling.words)
    threes = characters[:, :-2] + (characters[:, 1:-1] + characters[:, 2:] * _BASE) * _BASE
    fours = characters[:, :-3] + threes[:, 1:] * _BASE
    is_word, spare = spelling.words[:, :, 0] > 0, WORD_WIDTH - 4  # Most padding need not be sorted.
    return [
        _mixed(xp, threes, characters[:, 2:] > 0)[:, :-spare],
        _mixed(xp, fours, characters[:, 3:] > 0)[:, :-spare],
        _mixed(xp, words, is_word),
        _mixed(xp, words[:, :-1] * _MIXER + words[:, 1:], is_word[:, 1:]),
    ]


def word_sums(xp: ModuleType, words: Array) -> Array:
    """Returns the polynomial sum of each of `[texts, words, WORD_WIDTH]` words."""
    return xp.sum(words * _powers(WORD_WIDTH), axis=2)


def contains(xp: ModuleType, characters: Array, sums: Array, lengths: Array) -> Array:
    """Returns whether each row of `characters` holds each of its `[texts, words]` sought words.

    This is Rabin and Karp's search: a window's sum is the difference of two running sums.
    """
    factors = xp.cumprod(xp.full((xp.shape(characters)[1],), _BASE, "int32"))  # [length]
    terms = characters * factors
    before = (xp.cumsum(terms, axis=1) - terms)[:, None]  # [texts, 1, length]
    starts = xp.arange(xp.shape(characters)[1] - WORD_WIDTH)
    after = xp.take_along_axis(before, starts + lengths[:, :, None], axis=2)
    gaps = after - before[:, :, :-WORD_WIDTH] - sums[:, :, None] * factors[:-WORD_WIDTH]
    return xp.any(xp.bitwise_and(gaps, MASK) == 0, axis=2)


def _powers(count: int) -> np.ndarray:
    return np.array([pow(_BASE, power, MASK + 1) for power in range(count)], np.int32)


def _mixed(xp: ModuleType, sums: Array, is_real: Array) -> Array:
    """Returns hashes from 1 to `MASK` whose high bits are evenly spread, and 0 at padding."""
    return xp.where(is_real, xp.bitwise_or(xp.bitwise_and(sums * _MIXER, MASK), 1), 0)
