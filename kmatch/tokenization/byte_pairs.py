"""RoBERTa's byte-level BPE, on SentencePiece's op: TF Serving links it, and it merges in C++."""

import hashlib
import itertools
import math

import tensorflow as tf
import tensorflow_text as tf_text
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

Merges = list[tuple[str, ...]]  # Pairs of tokens, the first to be merged first.

_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
# The character that stands for each byte in a vocabulary.
ALPHABET = [chr(256 + _UNPRINTABLE.index(b) if b in _UNPRINTABLE else b) for b in range(256)]

SPACE = r"\t-\r\x{85}\p{Z}"  # RE2's \s is ASCII only.
_CUT = b"\xff"  # Not UTF-8, so no text holds it and no pattern matches it.
_WORD = rf"'(?:s|t|re|ve|m|ll|d)| ?\pL+| ?\pN+| ?[^{SPACE}\pL\pN]+|[{SPACE}]+"


def merging_model(tokens: list[str], merges: Merges, unknown_id: int) -> bytes:
    """A SentencePiece model that gives the ids that `merges` gives, for words in `ALPHABET`.

    SentencePiece ranks a pair by the token that it would make, not by its two parts. But inside
    any word, a token forms as it does alone. So it takes the rank of the merge that completes it
    alone, and if none does, it can never form.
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
    parts, rank = list(token), 0.0
    while len(parts) > 1:
        candidates = [ranks.get(pair, math.inf) for pair in itertools.pairwise(parts)]
        if (rank := min(candidates)) == math.inf:
            return None
        at = candidates.index(rank)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return rank


class BytePairEncoder(tf.Module):
    """Maps valid UTF-8 to ragged token ids, and to the flat number of bytes in each token."""

    def __init__(self, model: bytes) -> None:
        super().__init__()
        self._merger = sentencepiece(model)

    def __call__(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        # The last space before a word leaves its run. RoBERTa's own pattern does this by looking
        # ahead, which RE2 cannot.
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
    """Cuts after each match, and loses no byte. Some parts are empty."""
    return tf.strings.split(tf.strings.regex_replace(texts, pattern, rb"\0" + _CUT), _CUT)


def by_text(pieces: tf.RaggedTensor, words: tf.RaggedTensor) -> tf.RaggedTensor:
    """Regroups `[words, pieces]` as `[texts, pieces]`."""
    row_splits = tf.gather(pieces.row_splits, words.row_splits)
    return tf.RaggedTensor.from_row_splits(pieces.values, row_splits, validate=False)


def _in_alphabet(words: tf.Tensor) -> tf.Tensor:
    octets = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(words), tf.uint8), tf.int32)
    characters = tf.gather(list(map(ord, ALPHABET)), octets)
    lengths = tf.strings.length(words)
    return tf.strings.unicode_encode(
        tf.RaggedTensor.from_row_lengths(characters, lengths, validate=False), "UTF-8"
    )
