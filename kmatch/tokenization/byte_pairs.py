"""This module implements RoBERTa's byte-level BPE tokenizer as a TensorFlow graph.

The merging is done by SentencePiece's op, because that is fast and TF Serving includes it.
"""

import hashlib
import itertools
import math

import tensorflow as tf
import tensorflow_text as tf_text
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

Merges = list[tuple[str, ...]]  # These are pairs of tokens, in the order in which they are merged.

_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
# A vocabulary spells each byte as a printable character. This lists them by byte.
ALPHABET = [chr(256 + _UNPRINTABLE.index(b) if b in _UNPRINTABLE else b) for b in range(256)]

SPACE = r"\t-\r\x{85}\p{Z}"  # In TensorFlow's patterns, \s matches only ASCII.
_CUT = b"\xff"  # This byte is not UTF-8, so no text holds it and no pattern matches it.
_WORD = rf"'(?:s|t|re|ve|m|ll|d)| ?\pL+| ?\pN+| ?[^{SPACE}\pL\pN]+|[{SPACE}]+"


def merging_model(tokens: list[str], merges: Merges, unknown_id: int) -> bytes:
    """Returns a serialized SentencePiece model that splits words exactly as `merges` does.

    Words must be spelled in `ALPHABET`. BPE ranks a merge by its two parts, and SentencePiece by
    the token that results. The two agree if each token takes the rank of the merge that completes
    it when it is tokenized alone, because a token forms in the same way inside any word.
    """
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    model = ModelProto()
    model.trainer_spec.model_type = model.trainer_spec.BPE
    model.normalizer_spec.add_dummy_prefix = False
    for token in tokens:
        piece = model.pieces.add(piece=token)
        if (rank := _completing_rank(token, ranks)) is None:
            piece.type = piece.CONTROL  # No text can produce a control piece.
        else:
            piece.score = -rank
    model.pieces[unknown_id].type = ModelProto.SentencePiece.UNKNOWN
    return model.SerializeToString()


def _completing_rank(token: str, ranks: dict[tuple[str, ...], int]) -> float | None:
    """Returns the rank of the last merge that forms `token`, or None if merges never form it."""
    parts, rank = list(token), 0.0
    while len(parts) > 1:
        candidates = [ranks.get(pair, math.inf) for pair in itertools.pairwise(parts)]
        if (rank := min(candidates)) == math.inf:
            return None
        at = candidates.index(rank)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return rank


class BytePairEncoder(tf.Module):
    """Maps texts of valid UTF-8 to ragged token ids, and to each token's length in bytes."""

    def __init__(self, model: bytes) -> None:
        super().__init__()
        self._merger = sentencepiece(model)

    def __call__(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        # In a run of spaces, the last one belongs to the next word. RoBERTa's pattern finds it by
        # looking ahead, which TensorFlow's regular expressions cannot do.
        texts = tf.strings.regex_replace(texts, f"[{SPACE}][^{SPACE}]", _CUT + rb"\0")
        words = split_after(texts, _WORD)
        distinct, which = tf.unique(words.values, tf.int64)
        pieces = self._merger.tokenize(_in_alphabet(distinct))  # [distinct words, pieces]
        rows = tf.ragged.range(
            tf.gather(pieces.row_starts(), which), tf.gather(pieces.row_limits(), which)
        )
        token_ids = tf.gather(self._merger.string_to_id(pieces.values), rows.values)
        sizes = tf.gather(tf.strings.length(pieces.values, unit="UTF8_CHAR"), rows.values)
        return by_text(rows.with_values(token_ids), words), sizes


def sentencepiece(model: bytes) -> tf_text.SentencepieceTokenizer:
    """Returns a tokenizer that gives the pieces of `model` as strings."""
    # `tf.saved_model.load` merges models of the same name, so the name comes from the content.
    name = f"sentencepiece_{hashlib.sha256(model).hexdigest()[:16]}"
    return tf_text.SentencepieceTokenizer(model, out_type=tf.string, name=name)


def split_after(texts: tf.Tensor, pattern: str) -> tf.RaggedTensor:
    """Splits each text after every match of `pattern`. No byte is lost, and parts may be empty."""
    return tf.strings.split(tf.strings.regex_replace(texts, pattern, rb"\0" + _CUT), _CUT)


def by_text(pieces: tf.RaggedTensor, words: tf.RaggedTensor) -> tf.RaggedTensor:
    """Regroups `[words, pieces]` as `[texts, pieces]`."""
    row_splits = tf.gather(pieces.row_splits, words.row_splits)
    return tf.RaggedTensor.from_row_splits(pieces.values, row_splits, validate=False)


def _in_alphabet(words: tf.Tensor) -> tf.Tensor:
    """Returns the words with each byte spelled as its character in `ALPHABET`."""
    octets = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(words), tf.uint8), tf.int32)
    characters = tf.gather(list(map(ord, ALPHABET)), octets)
    lengths = tf.strings.length(words)
    return tf.strings.unicode_encode(
        tf.RaggedTensor.from_row_lengths(characters, lengths, validate=False), "UTF-8"
    )
