"""This module splits and spells texts as the Python code does, in ops that TF Serving can run."""

from collections.abc import Sequence

import tensorflow as tf

from kmatch.formats import records
from kmatch.indexes import bm25
from kmatch.signals import columns
from kmatch.signals.spelling import AMOUNT, INSIDE_CODES, MOST_BYTES, SPACES, WORD_WIDTH, Spelling
from kmatch.tokenization.normalization import fold, strip, utf8_start


def words(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits each of `string[n]` as `bm25.words` does."""
    texts = tf.strings.regex_replace(fold(texts), bm25.BETWEEN_WORDS, " ")
    return tf.strings.split(tf.strings.regex_replace(texts, bm25.CHARACTER_WORD, r" \0 "))


def readable_start(texts: tf.Tensor) -> tf.Tensor:
    """Returns the part of each text that the signals read."""
    return utf8_start(strip(texts), MOST_BYTES)


def spell(starts: tf.Tensor) -> Spelling:
    """Does what `kmatch.signals.spelling.spell` does, given each text's `readable_start`."""
    split = words(tf.strings.regex_replace(starts, INSIDE_CODES, ""))
    by_word = tf.strings.unicode_decode(split, "UTF-8")  # [texts, words, characters]
    characters = by_word.merge_dims(1, 2).to_tensor()
    padded_words = by_word.to_tensor(shape=[None, None, WORD_WIDTH])
    return Spelling(
        tf.pad(characters, [[0, 0], [0, WORD_WIDTH]]),
        tf.pad(padded_words, [[0, 0], [0, 2], [0, 0]]),
        _largest_amounts(starts),
    )


def joined(cells: Sequence[tf.Tensor]) -> tf.Tensor:
    """Does what `records.joined` does, given a `string[records]` tensor for each column."""
    if len(cells) == 1:
        return cells[0]
    cells = [strip(tf.strings.regex_replace(each, rf"\{records.BAR}", " ")) for each in cells]
    is_blank = tf.strings.join(cells) == ""
    return tf.where(is_blank, "", strip(tf.strings.join(cells, records.SEPARATOR)))


def spell_cells(starts: tf.Tensor, count: int) -> Spelling:
    """Does what `columns.spell_cells` does, given each record's `readable_start`."""
    cells = tf.reshape(tf.strings.split(starts, records.BAR).to_tensor(shape=[None, count]), [-1])
    digits = tf.strings.regex_replace(strip(cells), columns.MARKS, "")
    ungrouped = tf.strings.regex_replace(digits, columns.THOUSANDS, r"\1")
    digits = tf.where(tf.strings.regex_full_match(digits, columns.GROUPED), ungrouped, digits)
    digits = tf.where(tf.strings.regex_full_match(digits, columns.NUMBER), digits, "0")
    amounts = tf.strings.to_number(tf.strings.regex_replace(digits, ",", "."))
    return spell(cells)._replace(amounts=amounts)


def _largest_amounts(texts: tf.Tensor) -> tf.Tensor:
    pieces = tf.strings.split(tf.strings.regex_replace(texts, SPACES, " "), " ")
    is_amount = tf.strings.regex_full_match(pieces.values, AMOUNT)
    amounts = tf.strings.regex_replace(pieces.values[is_amount], AMOUNT, r"\1.\2")
    owners = pieces.value_rowids()[is_amount]
    largest = tf.math.unsorted_segment_max(tf.strings.to_number(amounts), owners, tf.size(texts))
    return tf.maximum(largest, 0)
