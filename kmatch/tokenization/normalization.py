"""This module normalizes texts before tokenization, using only ops that TF Serving can run."""

import functools
import sys

import numpy as np
import tensorflow as tf
import tensorflow_text as tf_text

_WHITE_SPACE = r"[\t-\r\x1c-\x1f\x85\p{Z}]"  # Python's `str.strip` removes these.
_SURROGATES = range(0xD800, 0xE000)


def strip(texts: tf.Tensor) -> tf.Tensor:
    """Removes outer white space, as `str.strip` does for the cells of a file."""
    # Two anchored patterns read only a text's ends, but one with both would read all of it.
    for pattern in (f"^{_WHITE_SPACE}+", f"{_WHITE_SPACE}+$"):
        texts = tf.strings.regex_replace(texts, pattern, "", replace_global=False)
    return texts


def utf8_start(texts: tf.Tensor, num_bytes: int) -> tf.Tensor:
    """Returns the first `num_bytes` of each text, without the bytes that are not UTF-8."""
    start = tf.strings.substr(texts, 0, num_bytes)
    return tf.strings.unicode_transcode(start, "UTF-8", "UTF-8", errors="ignore")


def lowercase(texts: tf.Tensor) -> tf.Tensor:
    """Lowercases each character by itself, as Hugging Face's tokenizers do.

    ASCII and sigma go first, because ICU would treat them by the locale or by their place.
    """
    texts = tf.strings.lower(tf.strings.regex_replace(texts, "Σ", "σ"))
    return tf.strings.lower(texts, encoding="utf-8")


def fold(texts: tf.Tensor) -> tf.Tensor:
    """Removes differences of letter case and of width from `string[n]` of valid UTF-8.

    This is Unicode's NFKC_Casefold. TF Serving lacks the data that `case_fold_utf8` needs for it,
    so the graph holds what that op makes of each character, and composes the results with NFC.
    """
    texts = tf.strings.lower(texts)  # This is all that ASCII needs.
    is_ascii = tf.strings.length(texts) == tf.strings.length(texts, unit="UTF8_CHAR")
    others = tf.where(~is_ascii)
    folded = _fold_by_table(tf.gather_nd(texts, others))
    return tf.tensor_scatter_nd_update(texts, others, folded)


def _fold_by_table(texts: tf.Tensor) -> tf.Tensor:
    changed, replacements = _fold_table()
    code_points = tf.strings.unicode_decode(texts, "UTF-8")  # [texts, characters]
    rows = tf.minimum(tf.searchsorted(changed, code_points.values), len(changed) - 1)
    characters = tf.where(
        tf.gather(changed, rows) == code_points.values,
        tf.gather(replacements, rows),
        tf.strings.unicode_encode(code_points.values[:, None], "UTF-8"),
    )
    joined = tf.strings.unsorted_segment_join(
        characters, code_points.value_rowids(), tf.size(texts)
    )
    return tf_text.normalize_utf8(joined, "NFC")


@functools.cache
def _fold_table() -> tuple[np.ndarray, np.ndarray]:
    """Returns the code points that folding changes, in order, and the UTF-8 that each becomes."""
    code_points = np.delete(np.arange(sys.maxunicode + 1, dtype=np.int32), _SURROGATES)
    with tf.init_scope():  # Runs the op now, and keeps it out of the graph that is being traced.
        characters = tf.strings.unicode_encode(code_points[:, None], "UTF-8")
        folded = tf_text.case_fold_utf8(characters)
        is_changed = folded != characters
        return code_points[is_changed.numpy()], folded[is_changed].numpy()
