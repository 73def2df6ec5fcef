"""Hiding a text's summary for `UnreadableRule` in its embedding, so that `compare` can read it.

`compare` sees only vectors, whose size is fixed, and texts that differ only in unknown words have
the same vector. So a text with unknown tokens has 96 bits written over the lowest bits of its
numbers. With 96 or more dimensions, that changes a number by at most one part in 8 million. Other
texts keep their vectors exactly, and a vector that was rounded later counts as having no unknowns.

`xp` is NumPy or `keras.ops`.
"""

import math
from types import ModuleType

import numpy as np

from kmatch.data.packing import Array
from kmatch.evaluation.unreadable import HASH_BITS, MOST, NONE

_MARKER = 0xA5C39E  # This tells a summary from the lowest bits of an ordinary vector.
_FIELDS = 4  # They are the marker and the summary's three numbers.
_BITS = _FIELDS * HASH_BITS


def with_summaries(xp: ModuleType, vectors: Array, summaries: Array) -> Array:
    """Writes the `int32[texts, 3]` summaries into the low bits of `float32[texts, dim]` vectors."""
    dim, depth = vectors.shape[1], _depth(vectors)
    fields = xp.pad(summaries, [[0, 0], [1, 0]], constant_values=_MARKER)
    bits = xp.reshape(_to_bits(fields, HASH_BITS), [-1, _BITS])
    bits = xp.reshape(xp.pad(bits, [[0, 0], [0, dim * depth - _BITS]]), [-1, dim, depth])
    high_bits = _view(xp, vectors, "int32") // 2**depth * 2**depth
    written = _view(xp, high_bits + _from_bits(xp, bits), "float32")
    return xp.where(summaries[:, :1] == NONE, vectors, written)


def summaries_in(xp: ModuleType, vectors: Array) -> Array:
    """Returns the `int32[texts, 3]` that `with_summaries` wrote, or zeros where it wrote none."""
    depth = _depth(vectors)
    used = math.ceil(_BITS / depth)
    bits = _to_bits(_view(xp, vectors[:, :used], "int32"), depth)
    bits = xp.reshape(bits, [-1, used * depth])[:, :_BITS]
    fields = _from_bits(xp, xp.reshape(bits, [-1, _FIELDS, HASH_BITS]))
    return xp.where((fields[:, :1] == _MARKER) & (fields[:, 1:2] <= MOST), fields[:, 1:], 0)


def _depth(vectors: Array) -> int:
    """Returns how many low bits of each of a vector's numbers it takes to hold a summary."""
    return math.ceil(_BITS / vectors.shape[1])


def _view(xp: ModuleType, array: Array, dtype: str) -> Array:
    return array.view(dtype) if xp is np else xp.view(array, dtype)


def _to_bits(numbers: Array, count: int) -> Array:
    """Returns the lowest `count` bits of each integer along a new last axis, lowest first."""
    return numbers[..., None] // _powers_of_two(count) % 2


def _from_bits(xp: ModuleType, bits: Array) -> Array:
    """Reverses `_to_bits`."""
    return xp.array(xp.sum(bits * _powers_of_two(bits.shape[-1]), axis=-1), dtype="int32")


def _powers_of_two(count: int) -> np.ndarray:
    return 2 ** np.arange(count, dtype=np.int32)
