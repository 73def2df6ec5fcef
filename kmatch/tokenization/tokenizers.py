"""This module turns text into ids, in one TensorFlow graph that ingest and exports both run."""

import dataclasses

import tensorflow as tf
import tensorflow_text as tf_text

from kmatch.backbones.sentence_config import Prompts
from kmatch.tokenization import patterns
from kmatch.tokenization.byte_pairs import BytePairEncoder, by_text, sentencepiece, split_after
from kmatch.tokenization.normalization import fold, lowercase, strip, utf8_start
from kmatch.tokenization.vocabulary import SIDES, Vocabulary

_TEXTS = tf.TensorSpec([None], tf.string)

_UNUSUAL_SPACE = r"[^\P{Z} ]"

Ids = tuple[tf.RaggedTensor, tf.RaggedTensor]


class Tokenizer(tf.Module):
    """Maps `string[n]` to `token_ids` and `word_ids`, both ragged `int32[n, tokens]`.

    Outer white space is ignored. There are no special tokens, and at most `max_length` tokens a
    text. A token's word id is a hash of the normalised word that it is part of, whether or not
    the vocabulary knows that word.
    """

    def __init__(self, vocabulary: Vocabulary, max_length: int) -> None:
        super().__init__(name="tokenizer")
        self.vocabulary = vocabulary
        self.max_length = max_length
        self._encode = _KINDS[vocabulary.kind](vocabulary)

    def __call__(self, texts: tf.Tensor) -> Ids:
        token_ids, word_ids, _ = self.tokenize(texts)
        return token_ids, word_ids

    @tf.function(input_signature=[_TEXTS], autograph=False)
    def tokenize(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor, tf.Tensor]:
        """Returns the token ids, the word ids, and whether each text was truncated."""
        texts, limit = strip(texts), patterns.byte_limit(self.max_length)
        token_ids, word_ids = self._encode(utf8_start(texts, limit))
        truncated = (token_ids.row_lengths() > self.max_length) | (tf.strings.length(texts) > limit)
        kept = tf.ragged.range(
            token_ids.row_starts(),
            tf.minimum(token_ids.row_limits(), token_ids.row_starts() + self.max_length),
        )
        return (
            kept.with_values(tf.gather(token_ids.values, kept.values)),
            kept.with_values(tf.gather(word_ids, kept.values)),
            truncated,
        )

    def prompted(self, texts: tf.Tensor, side: str) -> tf.Tensor:
        """Opens each text with the prompt of its `side`, a or b, unless it has a prompt already."""
        prompts = self.vocabulary.prompts
        if not (prompt := prompts[SIDES.index(side)]):
            return texts
        texts = strip(texts)
        starts = patterns.prompt_starts(prompts)
        spaced = texts + " "  # A text that is only a prompt has just lost that prompt's space.
        has_one = [tf.strings.lower(tf.strings.substr(spaced, 0, len(s))) == s for s in starts]
        return tf.where(tf.reduce_any(has_one, axis=0), texts, prompt + texts)

    def spell(self, text: str) -> list[str]:
        """Returns the text's tokens as strings, for people to read."""
        tokens = self._encode.spell(readable_start(tf.constant([text]), self.max_length))
        return [token.decode() for token in tokens[: self.max_length].numpy()]


def with_prompts(vocabulary: Vocabulary, prompts: Prompts, mode: str) -> Vocabulary:
    """Returns the vocabulary with a backbone's prompts for the `sides`, or its `shared` one."""
    chosen = {"sides": (prompts.query, prompts.document), "shared": (prompts.shared,) * 2}
    a, b = chosen.get(mode, ("", ""))
    if not (a or b):
        return vocabulary
    length_a, length_b = map(len, Tokenizer(vocabulary, 512)([a, b])[0].to_list())
    return dataclasses.replace(vocabulary, prompts=(a, b), prompt_lengths=(length_a, length_b))


def readable_start(texts: tf.Tensor, max_length: int) -> tf.Tensor:
    """Strips each text, and returns as much valid UTF-8 of it as `max_length` tokens can need."""
    return utf8_start(strip(texts), patterns.byte_limit(max_length))


def split_words(texts: tf.Tensor) -> tf.RaggedTensor:
    """Returns each text's case-folded words, without punctuation.

    Each symbol is a word of its own, and so is each character of a script written without spaces.
    """
    texts = tf.strings.regex_replace(fold(texts), patterns.BETWEEN_WORDS, " ")
    return tf.strings.split(tf.strings.regex_replace(texts, patterns.LONE_SYMBOL, r" \0 "))


# Each class below maps valid UTF-8 to ragged token ids, and to a flat array of word ids.
# Its `spell` gives the same tokens as flat strings.


class _Words(tf.Module):
    """Looks words up by hash, so that an export does not spell out words of the training texts."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._first_unknown = vocabulary.unknown_id
        self._unknown_rows = vocabulary.size - vocabulary.unknown_id
        keys = _lookup_keys(tf.constant(vocabulary.tokens, tf.string))
        self._table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(vocabulary.tokens))), -1
        )

    def __call__(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        words = split_words(texts)
        word_ids = _hash(words.values)
        known = self._table.lookup(_lookup_keys(words.values))
        hashed = self._first_unknown + word_ids % self._unknown_rows
        return words.with_values(tf.where(known >= 0, known, hashed)), word_ids

    def spell(self, texts: tf.Tensor) -> tf.Tensor:
        return split_words(texts).values


class _WordPiece(tf.Module):
    """Tokenizes as BERT does. tensorflow-text's own would change ß and full-width forms."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self._pieces = tf_text.FastWordpieceTokenizer(
            list(vocabulary.tokens),
            unknown_token=vocabulary.tokens[vocabulary.unknown_id],
            max_bytes_per_word=4 * patterns.LONGEST_WORDPIECE_WORD + 1,
            token_out_type=tf.int32,
            no_pretokenization=True,
        )

    def __call__(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        words = self._split_words(texts)
        too_long = (
            tf.strings.length(words.values, unit="UTF8_CHAR") > patterns.LONGEST_WORDPIECE_WORD
        )
        # No piece is a space, so a space is an unknown word.
        pieces = self._pieces.tokenize(tf.where(too_long, " ", words.values))  # [words, pieces]
        return by_text(pieces, words), tf.gather(_hash(words.values), pieces.value_rowids())

    def spell(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._vocabulary.tokens, self(texts)[0].values)

    def _split_words(self, texts: tf.Tensor) -> tf.RaggedTensor:
        texts = tf.strings.regex_replace(texts, patterns.BERT_IGNORED, "")
        if self._vocabulary.strip_accents:
            texts = tf.strings.regex_replace(tf_text.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
        if self._vocabulary.lowercase:
            texts = lowercase(texts)
        alone = patterns.BERT_PUNCTUATION + (
            patterns.BERT_CHINESE if self._vocabulary.split_chinese else ""
        )
        texts = tf.strings.regex_replace(texts, _UNUSUAL_SPACE, " ")
        return tf.strings.split(tf.strings.regex_replace(texts, f"[{alone}]", r" \0 "))


class _SentencePiece(tf.Module):
    """Tokenizes as XLM-R and DeBERTa-v3 do, with a SentencePiece unigram model."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self._pieces = sentencepiece(vocabulary.sentencepiece_model)

    def __call__(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        if self._vocabulary.lowercase:
            texts = lowercase(texts)
        if self._vocabulary.next_line_is_space:
            texts = tf.strings.regex_replace(texts, r"\x{85}", " ")
        # Like Hugging Face, this splits words first, which keeps sums of scores small and exact.
        words = tf.strings.split(texts, " ")
        # Pieces come as strings, in which an unknown one keeps its text.
        pieces = by_text(self._pieces.tokenize(words.values), words)
        token_ids = pieces.with_values(self._pieces.string_to_id(pieces.values))
        return token_ids, self._word_ids(pieces.values)

    def spell(self, texts: tf.Tensor) -> tf.Tensor:
        return self._pieces.id_to_string(self(texts)[0].values)

    @staticmethod
    def _word_ids(pieces: tf.Tensor) -> tf.Tensor:
        """Returns each piece's word id.

        A word starts at each ▁, which stands for a space, and around punctuation or Chinese.
        """
        # Every text opens with a ▁, so no word runs on from the text before.
        alone = tf.strings.regex_full_match(pieces, patterns.LONE_PIECE)
        bare_space = tf.equal(pieces, "▁")
        after_space = tf.strings.regex_full_match(pieces, "▁.*")
        starts = after_space | ((alone | tf.roll(alone, 1, 0)) & ~tf.roll(bare_space, 1, 0))
        word_of_piece = tf.cumsum(tf.cast(starts, tf.int32))
        words = tf.strings.unsorted_segment_join(
            tf.strings.regex_replace(pieces, "▁", ""), word_of_piece, tf.size(pieces) + 1
        )
        return tf.gather(_hash(words), word_of_piece)


class _BytePairs(tf.Module):
    """Tokenizes as RoBERTa and ModernBERT do. Spaces are part of the tokens."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self._encode = BytePairEncoder(vocabulary)

    def __call__(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        texts = self._normalise(texts)
        token_ids, sizes = self._encode(texts)
        # Words are split as in BERT. A token belongs to the word that holds its last byte.
        words = split_after(texts, patterns.SPACED_WORD).values
        word_of_token = tf.searchsorted(tf.cumsum(tf.strings.length(words)), tf.cumsum(sizes))
        return token_ids, tf.gather(_hash(tf.strings.strip(words)), word_of_token)

    def spell(self, texts: tf.Tensor) -> tf.Tensor:
        """Returns the tokens, with ▁ for a space. One with part of a character shows all of it."""
        texts = self._normalise(texts)
        _, sizes = self._encode(texts)
        characters = tf.strings.unicode_split(texts, "UTF-8").values
        character_of_byte = tf.repeat(tf.range(tf.size(characters)), tf.strings.length(characters))
        first = tf.gather(character_of_byte, tf.cumsum(sizes, exclusive=True))
        last = tf.gather(character_of_byte, tf.cumsum(sizes) - 1)
        shown = tf.strings.regex_replace(characters, f"[{patterns.SPACE}]", "▁")
        return tf.strings.reduce_join(tf.gather(shown, tf.ragged.range(first, last + 1)), axis=1)

    def _normalise(self, texts: tf.Tensor) -> tf.Tensor:
        if self._vocabulary.compose:
            texts = tf_text.normalize_utf8(texts, "NFC")
        if self._vocabulary.prefix_space:
            texts = tf.strings.regex_replace(texts, "^[^ ]", r" \0")
        return lowercase(texts) if self._vocabulary.lowercase else texts


_KINDS: dict[str, type[tf.Module]] = {
    "words": _Words,
    "wordpiece": _WordPiece,
    "sentencepiece": _SentencePiece,
    "bpe": _BytePairs,
}


def _lookup_keys(words: tf.Tensor) -> tf.Tensor:
    """Returns 63-bit hashes, which are wide enough that a vocabulary's words do not collide."""
    return tf.strings.to_hash_bucket_fast(words, tf.int64.max)


def _hash(words: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.to_hash_bucket_fast(words, tf.int32.max), tf.int32)
