"""This module implements the byte-level BPE of RoBERTa and ModernBERT as a TensorFlow graph.

The merging is done by SentencePiece's op, because that is fast and TF Serving includes it.
"""

import hashlib
import itertools
import math
import re

import tensorflow as tf
import tensorflow_text as tf_text
from sentencepiece import SentencePieceNormalizer, set_min_log_level
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from kmatch.tokenization.patterns import ADDED, ALPHABET, SPACE, WORD_PATTERNS
from kmatch.tokenization.vocabulary import Vocabulary

Merges = list[tuple[str, ...]]  # These are pairs of tokens, in the order in which they are merged.

_CUT = b"\xff"  # This byte is not UTF-8, so no text holds it and no pattern matches it.
USED_BYTES = [octet for octet in range(0xF5) if octet not in (0xC0, 0xC1)]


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

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self._merger = sentencepiece(_silenced(vocabulary.sentencepiece_model))

    def __call__(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        words = self._split_words(texts)
        distinct, which = tf.unique(words.values, tf.int64)
        token_ids, sizes = self._merge(distinct)  # Both are [distinct words, tokens].
        rows = tf.ragged.range(
            tf.gather(token_ids.row_starts(), which), tf.gather(token_ids.row_limits(), which)
        )
        by_word = rows.with_values(tf.gather(token_ids.values, rows.values))
        sizes = tf.gather(sizes, rows.values)
        if self._vocabulary.dropped_bytes:
            sizes = _with_dropped_bytes(rows.with_values(sizes), words.values)
        return by_text(by_word, words), sizes

    def _split_words(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Returns each text's words. An added token is one, and is marked by a leading `ADDED`."""
        last_space, word = WORD_PATTERNS[self._vocabulary.word_pattern]
        if added := sorted(self._vocabulary.added_tokens, key=len, reverse=True):
            found = "|".join(map(re.escape, added))
            texts = tf.strings.regex_replace(texts, found, _CUT + ADDED + rb"\0" + _CUT)
        parts = tf.strings.split(texts, _CUT)
        # In a run of spaces, the last one belongs to the next word. The original patterns find it
        # by looking ahead, which TensorFlow's regular expressions cannot do.
        cut = tf.strings.regex_replace(parts.values, f"{last_space}[^{SPACE}]", _CUT + rb"\0")
        cut = tf.strings.regex_replace(cut, word, rb"\0" + _CUT)
        cut = tf.where(_is_added(parts.values), parts.values, cut)
        return by_text(tf.strings.split(cut, _CUT), parts)

    def _merge(self, words: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Returns each word's ragged token ids, and the flat lengths of those tokens in bytes."""
        spelled, is_whole = _in_alphabet(words), _is_added(words)
        if self._vocabulary.ignore_merges:  # A word that is a token itself is not split first.
            is_whole |= self._merger.string_to_id(spelled) != self._vocabulary.unknown_id
        merged = spelled
        if dropped := "".join(ALPHABET[octet] for octet in self._vocabulary.dropped_bytes):
            merged = tf.strings.regex_replace(spelled, f"[{re.escape(dropped)}]", "")
        # A whole word passes through the op as one letter, which holds its place.
        pieces = self._merger.tokenize(tf.where(is_whole, "a", merged))
        word_of_piece = pieces.value_rowids()
        whole = tf.gather(spelled, word_of_piece)
        tokens = tf.where(tf.gather(is_whole, word_of_piece), whole, pieces.values)
        marks = tf.cast(tf.gather(_is_added(words), word_of_piece), tf.int32)
        sizes = tf.strings.length(tokens, unit="UTF8_CHAR") - marks
        return pieces.with_values(self._merger.string_to_id(tokens)), sizes


def _silenced(model: bytes) -> bytes:
    """Adds a rule for a character outside `ALPHABET`, since the op logs a line if it has none."""
    set_min_log_level(1)  # Compiling the rule would log a line too.
    normalizer = SentencePieceNormalizer(norm_map=[("\uffff", "\ufffe")])
    rule = ModelProto.FromString(normalizer.serialized_model_proto()).normalizer_spec
    silenced = ModelProto.FromString(model)
    silenced.normalizer_spec.precompiled_charsmap = rule.precompiled_charsmap
    return silenced.SerializeToString()


def _with_dropped_bytes(sizes: tf.RaggedTensor, words: tf.Tensor) -> tf.Tensor:
    """Adds each word's dropped bytes to the next token's size, so later offsets stay right."""
    lengths = tf.strings.length(words) - tf.cast(_is_added(words), tf.int32)
    dropped = tf.cumsum(lengths - tf.reduce_sum(sizes, axis=1), exclusive=True)
    before = tf.gather(dropped, sizes.value_rowids())
    return sizes.values + before - tf.concat([[0], before], axis=0)[:-1]


def _is_added(words: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(words, 0, 1) == ADDED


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
