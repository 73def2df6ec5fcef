"""Lines up the words of two cells, allowing for typos, abbreviations and acronyms."""

import collections
import math
from collections.abc import Iterable
from typing import NamedTuple

from rapidfuzz.distance import OSA, LCSseq

from kmatch.linkage.unlabelled import word_lists
from kmatch.linkage.unlabelled.wording import Wording

_NEAR_CREDIT = 0.7  # A word that is only nearly matched counts this much.
_SHORTEST_WITH_TYPO = 4
_LONGEST_ABBREVIATION = 0.67  # This is a share of the whole word's length.
_KNOWN_WORD = 5  # Two words that are each in this many cells are not typos of each other.
_MOST_COMPARISONS = 400
_MOST_REPLACED = 2


class Agreement(NamedTuple):
    """How far two cells have the same words."""

    share: float  # The share of both cells' words, weighted by rarity, that have a counterpart.
    only_a: set[str]  # The words that have none, other than incidental ones such as "the".
    only_b: set[str]

    @property
    def is_replacement(self) -> bool:
        """Whether a word or two stand in place of others, as in "red bag" and "blue bag".

        Numbers alone do not count, since `Conflicts` has the rules for them.
        """
        sides = self.only_a, self.only_b
        are_numbers = all(any(map(str.isdigit, word)) for side in sides for word in side)
        return all(0 < len(words) <= _MOST_REPLACED for words in sides) and not are_numbers

    @property
    def is_addition(self) -> bool:
        """Whether one cell only adds a word or two to the other, as "Diet Cola" does to "Cola"."""
        added = self.only_a | self.only_b
        return not (self.only_a and self.only_b) and 0 < len(added) <= _MOST_REPLACED

    @property
    def names_a_variant(self) -> bool:
        return not word_lists.VARIANTS.isdisjoint(self.only_a | self.only_b)


class WordAligner:
    """Compares the cells of one column. A `sample` of them shows which words are rare."""

    def __init__(self, sample: Iterable[Wording]) -> None:
        cells = [wording.distinct for wording in sample]
        counts = collections.Counter(word for words in cells for word in words)
        self._known = {word for word, count in counts.items() if count >= _KNOWN_WORD}
        self._unseen = 1 + math.log(len(cells) + 1)
        self._weights = {word: self._unseen - math.log(count) for word, count in counts.items()}

    def compare(self, a: Wording, b: Wording) -> Agreement:
        only_a, only_b = a.missing_from(b), b.missing_from(a)
        near_a, near_b = _nearly_matched(a, b, only_a, only_b, self._known)
        lost = self._weight(only_a) + self._weight(only_b)
        lost -= _NEAR_CREDIT * (self._weight(near_a) + self._weight(near_b))
        only_a, only_b = only_a - near_a, only_b - near_b
        if len(only_a) == len(only_b) == 1 and OSA.distance(*only_a, *only_b, score_cutoff=1) == 1:
            lost -= _NEAR_CREDIT * self._weight(only_a | only_b)  # It may still be a typo.
        total = self._weight(a.distinct) + self._weight(b.distinct)
        share = 1 - lost / total if total else 0.0
        return Agreement(share, only_a - word_lists.INCIDENTAL, only_b - word_lists.INCIDENTAL)

    def _weight(self, words: set[str]) -> float:
        return math.fsum(self._weights.get(word, self._unseen) for word in words)


def _nearly_matched(
    a: Wording, b: Wording, only_a: set[str], only_b: set[str], known: set[str]
) -> tuple[set[str], set[str]]:
    """Returns the words of `only_a`, and of `only_b`, that the other nearly has."""
    near_a: set[str] = set()
    near_b: set[str] = set()
    if not 0 < len(only_a) * len(only_b) <= _MOST_COMPARISONS:
        return near_a, near_b
    for word_a in only_a - a.numbers:
        for word_b in only_b - b.numbers:
            is_typo = _is_typo(word_a, word_b) and not {word_a, word_b} <= known
            if is_typo or _abbreviates(*sorted((word_a, word_b), key=len)):
                near_a.add(word_a)
                near_b.add(word_b)
    for own, near, other, others_near in ((only_a, near_a, b, near_b), (only_b, near_b, a, near_a)):
        initials = "".join(word[0] for word in other.words)
        for acronym in own:
            if len(acronym) > 1 and (at := initials.find(acronym)) >= 0:
                near.add(acronym)
                others_near.update(other.words[at : at + len(acronym)])
    return near_a & only_a, near_b & only_b


def _is_typo(a: str, b: str) -> bool:
    """Returns whether one edit turns a word into the other.

    Another last letter makes another word, as in "Mario" and "Maria", unless it is a plural's.
    """
    if min(len(a), len(b)) < _SHORTEST_WITH_TYPO or OSA.distance(a, b, score_cutoff=1) > 1:
        return False
    return a[-1] == b[-1] or a + "s" == b or b + "s" == a


def _abbreviates(short: str, long: str) -> bool:
    """Returns whether `short` is `long` with a good part of its letters left out."""
    is_short = len(long) >= _SHORTEST_WITH_TYPO and len(short) <= _LONGEST_ABBREVIATION * len(long)
    return is_short and short[0] == long[0] and LCSseq.similarity(short, long) == len(short)
