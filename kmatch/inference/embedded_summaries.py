"""Hiding a text's summary for `UnreadableRule` in its embedding, so that `compare` can read it.

`compare` sees only vectors, whose size is fixed, and texts that differ only in unknown words have
the same vector. So a text with unknown tokens has 96 bits written over the lowest bits of its
numbers. With 96 or more dimensions, that changes a number by at most one part in 8 million. Other
texts keep their vectors exactly, and a vector that was rounded later counts as having no unknowns.
"""

import math

import tensorflow as tf

from kmatch.evaluation.unreadable import HASH_BITS, MOST, NONE

_MARKER = 0xA5C39E  # This tells a summary from the lowest bits of an ordinary vector.
_FIELDS = 4  # They are the marker and the summary's three numbers.
_BITS = _FIELDS * HASH_BITS


def with_summaries(vectors: tf.Tensor, summaries: tf.Tensor) -> tf.Tensor:
    """Writes the `int32[texts, 3]` summaries into the low bits of `float32[texts, dim]` vectors."""
    dim, depth = vectors.shape[1], _depth(vectors)
    fields = tf.pad(summaries, [[0, 0], [1, 0]], constant_values=_MARKER)
    bits = tf.reshape(_to_bits(fields, HASH_BITS), [-1, _BITS])
    bits = tf.reshape(tf.pad(bits, [[0, 0], [0, dim * depth - _BITS]]), [-1, dim, depth])
    high_bits = tf.bitwise.bitwise_and(tf.bitcast(vectors, tf.int32), -(2**depth))
    written = tf.bitcast(high_bits + _from_bits(bits), tf.float32)
    return tf.where(summaries[:, :1] == NONE, vectors, written)


def summaries_in(vectors: tf.Tensor) -> tf.Tensor:
    """Returns the `int32[texts, 3]` that `with_summaries` wrote, or zeros where it wrote none."""
    depth = _depth(vectors)
    used = math.ceil(_BITS / depth)
    bits = _to_bits(tf.bitcast(vectors[:, :used], tf.int32), depth)
    bits = tf.reshape(bits, [-1, used * depth])[:, :_BITS]
    fields = _from_bits(tf.reshape(bits, [-1, _FIELDS, HASH_BITS]))
    return tf.where((fields[:, :1] == _MARKER) & (fields[:, 1:2] <= MOST), fields[:, 1:], 0)


def _depth(vectors: tf.Tensor) -> int:
    """Returns how many low bits of each of a vector's numbers it takes to hold a summary."""
    return math.ceil(_BITS / vectors.shape[1])


def _to_bits(numbers: tf.Tensor, count: int) -> tf.Tensor:
    """Returns the lowest `count` bits of each integer along a new last axis, lowest first."""
    return tf.bitwise.bitwise_and(tf.bitwise.right_shift(numbers[..., None], tf.range(count)), 1)


def _from_bits(bits: tf.Tensor) -> tf.Tensor:
    """Reverses `_to_bits`."""
    return tf.reduce_sum(tf.bitwise.left_shift(bits, tf.range(bits.shape[-1])), axis=-1)
