"""Computes the signals of a pair: how much spelling it shares, and whether its numbers agree.

Every array holds the first texts of all pairs, followed by their second texts.
"""

from types import ModuleType

from kmatch.data.packing import Array
from kmatch.signals import hashing
from kmatch.signals.spelling import Spelling

# Stored blends have a weight for each of these, in this order.
SIGNALS = (
    "cosine of 3-grams",
    "cosine of 4-grams",
    "cosine of words",
    "cosine of word pairs",
    "share of a's 4-grams in b",
    "share of b's 4-grams in a",
    "the larger share of 4-grams",
    "share of a's words in b",
    "share of b's words in a",
    "the larger share of words",
    "gap in length",
    "share of numbers in common",
    "both have numbers, and none in common",
    "each has a number that the other lacks",
    "the longest code found in the other text",
    "each has a long code that the other lacks",
    "both have an amount",
    "gap between the amounts",
)
MIRRORED = ((4, 5), (7, 8))  # Swapping a pair's texts swaps these signals, and changes no other.
BUCKET_BITS = 17  # The table of rarities has a weight for each value of a hash's highest bits.

_SOUGHT_CODES = 8  # The first few codes of a text are sought in the other text.
_SHORTEST_CODE, _LONG_CODE, _LONGEST_COUNTED = 4, 5, 10
_LARGEST_GAP = 2.0


def signals_of(xp: ModuleType, spelling: Spelling, rarities: Array) -> Array:
    """Returns the `float32[pairs, len(SIGNALS)]` signals. Most are from 0 to 1.

    Args:
        xp: NumPy or `keras.ops`.
        spelling: The `2 * pairs` texts.
        rarities: `[len(KINDS), 2**BUCKET_BITS]`, the weight of each kind of term.
    """
    terms = hashing.hashed_terms(xp, spelling)
    overlaps = [_overlap(xp, hashes, rarities[kind]) for kind, hashes in enumerate(terms)]
    columns = [_ratio(xp, both, xp.sqrt(a * b)) for a, b, both in overlaps]
    for a, b, both in overlaps[1:3]:
        columns += [_ratio(xp, both, whole) for whole in (a, b, xp.minimum(a, b))]
    columns.append(_gap(xp, xp.sum(_ones(xp, spelling.characters > 0), axis=1)))

    is_digit = (spelling.words >= ord("0")) & (spelling.words <= ord("9"))
    digits, lengths = (xp.sum(xp.where(x, 1, 0), axis=2) for x in (is_digit, spelling.words > 0))
    a, b, both = _overlap(xp, xp.where(digits > 0, terms[2], 0))
    columns.append(_ratio(xp, both, xp.minimum(a, b)))
    columns += [_ones(xp, (a * b > 0) & (both == 0)), _ones(xp, (a > both) & (b > both))]
    columns += _code_signals(xp, spelling, digits, lengths)

    has_amounts = _ones(xp, xp.minimum(*xp.split(spelling.amounts, 2)) > 0)
    return xp.stack([*columns, has_amounts, has_amounts * _gap(xp, spelling.amounts)], axis=1)


def bucket_of(xp: ModuleType, hashes: Array) -> Array:
    """Returns each hash's place in the table of rarities."""
    return xp.right_shift(hashes, hashing.HASH_BITS - BUCKET_BITS)


def _overlap(xp: ModuleType, hashes: Array, rarities: Array = None) -> list[Array]:
    """Returns the total weight of the distinct terms in a, in b and in both, each `[pairs]`.

    Each key is a hash with its side as the lowest bit. Sorting a pair's keys puts repeats next to
    each other, and a term of b right after the same term of a. With no `rarities`, terms weigh 1.
    """
    a, b = xp.split(hashes, 2)
    keys = xp.sort(xp.concatenate([2 * a, 2 * b + 1], axis=1), axis=1)
    previous, keys = keys[:, :-1], keys[:, 1:]
    weights = _ones(xp, (keys != previous) & (keys > 1))
    if rarities is not None:
        weights *= xp.take(rarities, bucket_of(xp, xp.right_shift(keys, 1)))
    is_b = xp.bitwise_and(keys, 1) == 1
    counted = (~is_b, is_b, is_b & (keys == previous + 1))
    return [xp.sum(xp.where(each, weights, 0), axis=1) for each in counted]


def _code_signals(xp: ModuleType, spelling: Spelling, digits: Array, lengths: Array) -> list[Array]:
    """Seeks each text's codes, which are long words with a digit, anywhere in the other text.

    A code is found even where the other text splits it with a space, or joins it to a word.
    """
    is_code = (digits > 0) & (lengths >= _SHORTEST_CODE)
    last = xp.shape(lengths)[1] - 1  # The last word is always empty.
    places = xp.sort(xp.where(is_code, xp.arange(last + 1), last), axis=1)[:, :_SOUGHT_CODES]
    sums = hashing.word_sums(xp, spelling.words)
    sums, digits, lengths = (xp.take_along_axis(x, places, axis=1) for x in (sums, digits, lengths))
    other_texts = xp.concatenate(xp.split(spelling.characters, 2)[::-1])
    is_found = hashing.contains(xp, other_texts, sums, lengths)

    found = xp.max(xp.where(is_found, xp.minimum(lengths, _LONGEST_COUNTED), 0), axis=1)
    longest = xp.array(xp.maximum(*xp.split(found, 2)), "float32") / _LONGEST_COUNTED
    lacks_one = xp.any(~is_found & (lengths >= _LONG_CODE) & (digits < lengths), axis=1)
    return [longest, _ones(xp, xp.logical_and(*xp.split(lacks_one, 2)))]


def _gap(xp: ModuleType, sizes: Array) -> Array:
    """Returns how far apart the two sides' sizes are, on a log scale."""
    a, b = xp.split(xp.log1p(sizes), 2)
    return xp.minimum(xp.abs(a - b), _LARGEST_GAP)


def _ratio(xp: ModuleType, part: Array, whole: Array) -> Array:
    return part / xp.maximum(whole, 1e-6)


def _ones(xp: ModuleType, condition: Array) -> Array:
    return xp.array(condition, "float32")
