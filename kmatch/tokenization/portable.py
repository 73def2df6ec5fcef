"""This module turns text into the same ids as `Tokenizer` does, with no TensorFlow.

Each kind splits a text into words, and remembers the tokens of the words that it has seen.
"""

import bisect
import dataclasses
import functools
import itertools
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Self

import farmhash
import numpy as np
import regex
import sentencepiece

from kmatch.formats.cells import caseless
from kmatch.storage import artifacts
from kmatch.tokenization import patterns
from kmatch.tokenization.vocabulary import TokenBatch, Vocabulary, prompted, stripped

Tokens = list[tuple[int, int]]  # These are pairs of a token's id and its word's.

_LIMIT = "limit.json"
_REMEMBERED_WORDS, _LONGEST_REMEMBERED = 1 << 16, 64


class PortableTokenizer:
    """Tokenizes lists of strings. `of` makes one, and several threads may use it at once."""

    def __init__(self, vocabulary: Vocabulary, max_length: int) -> None:
        self.vocabulary, self.max_length = vocabulary, max_length
        self._encode = _KINDS[vocabulary.kind](vocabulary)

    @classmethod
    def of(cls, vocabulary: Vocabulary, max_length: int) -> Self:
        if vocabulary.kind == "words":  # An export must not spell out words of the training texts.
            vocabulary = dataclasses.replace(vocabulary, tokens=tuple(map(_key, vocabulary.tokens)))
        return cls(vocabulary, max_length)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Vocabulary.load(folder), artifacts.read_json(folder / _LIMIT)["max_length"])

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)
        artifacts.write_json(folder / _LIMIT, {"max_length": self.max_length})

    def tokenize(self, texts: list[str]) -> TokenBatch:
        limit, rows, truncated = patterns.byte_limit(self.max_length), [], []
        for text in map(stripped, texts):
            tokens = self._encode(text[:limit].decode(errors="ignore"))
            rows.append(tokens[: self.max_length])
            truncated.append(len(tokens) > self.max_length or len(text) > limit)
        numbers = itertools.chain.from_iterable(itertools.chain.from_iterable(rows))
        token_ids, word_ids = np.fromiter(numbers, np.int32).reshape(-1, 2).T
        splits = np.cumsum([0, *map(len, rows)])
        return TokenBatch(token_ids, word_ids, splits, np.array(truncated, bool))

    def prompted(self, texts: list[str], side: str) -> list[str]:
        return prompted(texts, self.vocabulary.prompts, side)


class _Kind:
    """Maps a text to its tokens. A subclass says how to `split` it, and how to `encode` a word."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._remembered = functools.lru_cache(_REMEMBERED_WORDS)(self.encode)

    def __call__(self, text: str) -> Tokens:
        return list(itertools.chain.from_iterable(map(self.tokens_of, self.split(text))))

    def tokens_of(self, word: str) -> Tokens:
        return self._remembered(word) if len(word) <= _LONGEST_REMEMBERED else self.encode(word)

    def split(self, text: str) -> list[str]:
        raise NotImplementedError

    def encode(self, word: str) -> Tokens:
        raise NotImplementedError

    def cased(self, text: str) -> str:
        # Python would lowercase a sigma by its place in the word.
        return text.replace("Σ", "σ").lower() if self.vocabulary.lowercase else text

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.vocabulary.tokens)}

    @functools.cached_property
    def pieces(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=self.vocabulary.sentencepiece_model)


class _Words(_Kind):
    def split(self, text: str) -> list[str]:
        text = _compiled(patterns.BETWEEN_WORDS).sub(" ", caseless(text))
        return _compiled(patterns.LONE_SYMBOL).sub(r" \g<0> ", text).split()

    def encode(self, word: str) -> Tokens:
        first, size, word_id = self.vocabulary.unknown_id, self.vocabulary.size, _hash(word)
        return [(self.ids.get(_key(word), first + word_id % (size - first)), word_id)]


class _WordPiece(_Kind):
    def split(self, text: str) -> list[str]:
        text = _compiled(patterns.BERT_IGNORED).sub("", text)
        if self.vocabulary.strip_accents:
            text = _compiled(r"\p{Mn}").sub("", unicodedata.normalize("NFD", text))
        alone = patterns.BERT_PUNCTUATION + patterns.BERT_CHINESE * self.vocabulary.split_chinese
        return _compiled(f"[{alone}]|[^{alone}{patterns.SPACE}]+").findall(self.cased(text))

    def encode(self, word: str) -> Tokens:
        """Takes the longest piece that fits, again and again. If none fits, the word is unknown."""
        word_id, tokens, start = _hash(word), [], 0
        unknown = [(self.vocabulary.unknown_id, word_id)]
        if len(word) > patterns.LONGEST_WORDPIECE_WORD:
            return unknown
        while start < len(word):
            mark, ends = "##" * bool(start), range(len(word), start, -1)
            end = next((end for end in ends if mark + word[start:end] in self.ids), None)
            if end is None:
                return unknown
            tokens.append((self.ids[mark + word[start:end]], word_id))
            start = end
        return tokens


class _SentencePiece(_Kind):
    def split(self, text: str) -> list[str]:
        text = self.cased(text)
        if self.vocabulary.next_line_is_space:
            text = text.replace("\x85", " ")
        return text.split(" ")

    def encode(self, word: str) -> Tokens:
        """Starts a new word id at each ▁, and around punctuation or Chinese."""
        words: list[list[str]] = [[]]
        previous, is_lone = "", _compiled(patterns.LONE_PIECE).fullmatch
        for piece in self.pieces.encode(word, out_type=str):
            if piece[0] == "▁" or ((is_lone(piece) or is_lone(previous)) and previous != "▁"):
                words.append([])
            words[-1].append(previous := piece)
        hashes = (_hash("".join(own).replace("▁", "")) for own in words)
        by_word = zip(words, hashes, strict=True)
        return [(self.pieces.piece_to_id(piece), at) for own, at in by_word for piece in own]


class _BytePairs(_Kind):
    """Tokenizes as RoBERTa and ModernBERT do.

    A word id depends on the whole text here. So `encode` pairs each token with where it ends in the
    word's bytes, and `__call__` turns that into a word id.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        added = sorted(vocabulary.added_tokens, key=len, reverse=True)
        self._added = regex.compile(f"({'|'.join(map(regex.escape, added)) or '(?!)'})")

    def __call__(self, text: str) -> Tokens:
        if self.vocabulary.compose:
            text = unicodedata.normalize("NFC", text)
        if self.vocabulary.prefix_space and text[:1] not in ("", " "):
            text = " " + text
        text = self.cased(text)
        words = [word.encode() for word in _compiled(patterns.SPACED_WORD).findall(text)]
        ends = list(itertools.accumulate(map(len, words)))
        word_ids = [_hash(word.strip()) for word in words]
        tokens, start = [], 0
        for word in self.split(text):
            own = self.tokens_of(word)
            tokens += [
                (token, word_ids[bisect.bisect_left(ends, start + end)]) for token, end in own
            ]
            start += len(word.encode())
        return tokens

    def split(self, text: str) -> list[str]:
        last_space, word = patterns.WORD_PATTERNS[self.vocabulary.word_pattern]
        before_word, words = _compiled(f"(?={last_space}[^{patterns.SPACE}])"), []
        for place, part in enumerate(self._added.split(text)):
            if place % 2:  # This is an added token.
                words.append(part)
            else:
                words += itertools.chain(*map(_compiled(word).findall, before_word.split(part)))
        return words

    def encode(self, word: str) -> Tokens:
        octets, vocabulary = word.encode(), self.vocabulary
        if self._added.fullmatch(word):
            return [(self.pieces.piece_to_id(patterns.added_token_name(word)), len(octets))]
        whole = self.pieces.piece_to_id(patterns.in_alphabet(octets))
        if vocabulary.ignore_merges and whole != vocabulary.unknown_id:
            return [(whole, len(octets))]
        kept = patterns.in_alphabet(octets.translate(None, bytes(vocabulary.dropped_bytes)))
        pieces = self.pieces.encode(kept, out_type=str)
        ends = itertools.accumulate(map(len, pieces))
        return list(zip(map(self.pieces.piece_to_id, pieces), ends, strict=True))


_KINDS: dict[str, Callable[[Vocabulary], _Kind]] = {
    "words": _Words,
    "wordpiece": _WordPiece,
    "sentencepiece": _SentencePiece,
    "bpe": _BytePairs,
}


@functools.cache
def _compiled(pattern: str) -> regex.Pattern[str]:
    """Compiles one of `patterns`, which spell code points in a way that Python lacks."""
    return regex.compile(regex.sub(r"\\x\{(\w+)\}", lambda code: chr(int(code[1], 16)), pattern))


def _key(word: str) -> str:
    return f"{farmhash.Fingerprint64(word):x}"


def _hash(word: str | bytes) -> int:
    """Does what TensorFlow's `to_hash_bucket_fast` does."""
    return farmhash.Fingerprint64(word) % (2**31 - 1)
