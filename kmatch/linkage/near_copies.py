"""Comparing two long texts by their spelling, a sentence at a time."""

import difflib
import itertools
from collections.abc import Iterator

import regex

from kmatch.formats.cells import folded
from kmatch.indexes.bm25 import CHARACTER_WORD

Words = tuple[str, ...]

# Only this share of the tokens before a model's cut counts as seen, because the sentences' token
# counts do not add up exactly to the text's.
_SURELY_SEEN = 0.9
_MOST_CHANGED_WORDS, _MOST_CHANGED_SHARE = 3, 0.25  # A sentence with more is new, not edited.
_MOST_ADDED_SHARE = 0.1  # New sentences past the cut may hold this share of a text's words.
_TYPO_SIMILARITY = 0.8
_CONTEXT_WORDS = 12
_SENTENCE_END = regex.compile(r"(?<=[.!?])(?=\s)|(?<=[。！？\n])")
_CHARACTER_WORD = regex.compile(rf"{CHARACTER_WORD}|\p{{S}}")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}\p{S}]+")


def split_sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


class Spelling:
    """Holds a text's sentences as folded words. `token_counts` has each one's length in tokens."""

    def __init__(self, sentences: list[str], token_counts: list[int]) -> None:
        spaced = (_CHARACTER_WORD.sub(r" \g<0> ", folded(sentence)) for sentence in sentences)
        self.sentences: list[Words] = [tuple(_WORD.findall(sentence)) for sentence in spaced]
        self.ends = list(itertools.accumulate(token_counts))
        self.word_count = sum(map(len, self.sentences))
        trigrams = itertools.chain.from_iterable(map(_trigrams, self.sentences))
        self._phrases = {*self.sentences, *trigrams}

    def count_missing(self, sentence: Words) -> int:
        """Counts the words of `sentence` that are in no word trigram that this text has too."""
        if sentence in self._phrases:
            return 0
        shared = [trigram in self._phrases for trigram in _trigrams(sentence)]
        return sum(not any(shared[at : at + 3]) for at in range(len(sentence)))

    def nearest(self, sentence: Words) -> Words:
        """Returns this text's sentence that differs from `sentence` in the fewest words."""
        own = set(sentence)
        return min(self.sentences, key=lambda other: len(own.symmetric_difference(other)))


def unseen_edits(
    a: Spelling, b: Spelling, seen_a: float, seen_b: float
) -> list[tuple[str, str]] | None:
    """Compares what follows the first `seen_a` and `seen_b` tokens with the other text.

    Returns:
        None if either has a new sentence there, unless it merely adds a little to the other text.
        Otherwise the sentences there in which a few words were replaced, each with its
        counterpart in the other text. Typos are not among them.
    """
    (new_a, edited_a), (new_b, edited_b) = _differences(a, b), _differences(b, a)
    edits = []
    for text, other, seen, new, others_new, edited in [
        (a, b, seen_a, new_a, new_b, edited_a),
        (b, a, seen_b, new_b, new_a, edited_b),
    ]:
        cut = _SURELY_SEEN * seen
        added = sum(len(text.sentences[at]) for at in new if text.ends[at] > cut)
        if added and (others_new or added > _MOST_ADDED_SHARE * text.word_count):
            return None
        for sentence in {text.sentences[at] for at in edited if text.ends[at] > cut}:
            if not _is_typo(sentence, counterpart := other.nearest(sentence)):
                edits.append(_from_first_difference(sentence, counterpart))
    return edits


def _differences(text: Spelling, other: Spelling) -> tuple[list[int], list[int]]:
    """Returns the positions of the sentences that `other` lacks, and of those that it edits."""
    new: list[int] = []
    edited: list[int] = []
    for at, sentence in enumerate(text.sentences):
        if changed := other.count_missing(sentence):
            is_new = changed > min(_MOST_CHANGED_WORDS, _MOST_CHANGED_SHARE * len(sentence))
            (new if is_new else edited).append(at)
    return new, edited


def _is_typo(a: Words, b: Words) -> bool:
    """Returns whether the words that only one of the sentences has are spelled nearly alike."""
    only_a, only_b = (" ".join(sorted(set(x).difference(y))) for x, y in [(a, b), (b, a)])
    has_digits = any(map(str.isdigit, only_a + only_b))
    similarity = difflib.SequenceMatcher(None, only_a, only_b).ratio()
    return bool(only_a) and not has_digits and similarity >= _TYPO_SIMILARITY


def _from_first_difference(a: Words, b: Words) -> tuple[str, str]:
    """Drops a long shared start, which would push the difference past the cut again."""
    shared = sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, a, b)))
    start = max(shared - _CONTEXT_WORDS, 0)
    return " ".join(a[start:]), " ".join(b[start:])


def _trigrams(sentence: Words) -> Iterator[Words]:
    padded = ("", "", *sentence, "", "")
    return zip(padded, padded[1:], padded[2:], strict=False)
