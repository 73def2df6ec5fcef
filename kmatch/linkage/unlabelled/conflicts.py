"""Finds what rules out two alike texts as duplicates: their numbers, negation or roles."""

import itertools

from kmatch.formats import records
from kmatch.formats.cells import as_name
from kmatch.linkage.unlabelled import word_lists
from kmatch.linkage.unlabelled.wording import Wording, stop_words, wording_of

NUMBERS, NEGATION, ROLES = "numbers or codes differ", "one is negated", "words swap roles"
_SHORTEST_STEM = 3


class Conflicts:
    """Compares records whose columns have these `names`, each cell with its counterpart."""

    def __init__(self, names: list[str]) -> None:
        matches = (word_lists.CONTACT_COLUMN.fullmatch(as_name(name)) for name in names)
        self.is_contact = [bool(match) and len(names) > 1 for match in matches]
        self._places = [f" in {name}" if len(names) > 1 else "" for name in names]

    def between(self, text_a: str, text_b: str) -> str:
        """Returns the first conflict between two records, or "" if there is none."""
        cells = (records.cells_of(text, len(self.is_contact)) for text in (text_a, text_b))
        for a, b, is_contact, place in zip(*cells, self.is_contact, self._places, strict=True):
            if is_contact or a == b or not (a and b):
                continue
            if conflict := _conflict(wording_of(a), wording_of(b)):
                return conflict + place
        return ""


def _conflict(a: Wording, b: Wording) -> str:
    if a.has_number_missing_from(b) and b.has_number_missing_from(a):
        return NUMBERS
    if _negations(a) != _negations(b) or _have_opposites(a, b):
        return NEGATION
    return ROLES if _swap_roles(a, b) else ""


def _negations(wording: Wording) -> int:
    return sum(word in word_lists.NEGATIONS for word in wording.words)


def _have_opposites(a: Wording, b: Wording) -> bool:
    """Returns whether one text has the opposite of a word that only the other has."""

    def stems(words: set[str]) -> set[str]:
        bare = (w.removeprefix(prefix) for w in words for prefix in word_lists.OPPOSING_PREFIXES)
        return {
            word_lists.OPPOSITES.get(s, s) for s in bare if len(s) >= _SHORTEST_STEM or s in words
        }

    return not stems(a.missing_from(b)).isdisjoint(stems(b.missing_from(a)))


def _swap_roles(a: Wording, b: Wording) -> bool:
    """Returns whether two words trade places around a third, as in "Ann pays Bo", "Bo pays Ann".

    Moving a phrase from one end to the other reverses no three words, and so does not count.
    """
    once = (_single_words(a) & _single_words(b)) - word_lists.CONJUNCTIONS
    places = {word: at for at, word in enumerate(b.words)}
    shared = [word for word in a.words if word in once]
    order = [places[word] for word in shared]
    highest_before = itertools.accumulate(order, max)
    lowest_after = list(itertools.accumulate(reversed(order), min))[::-1]
    around = zip(shared, highest_before, order, lowest_after, strict=True)
    pivots = [word for word, before, place, after in around if before > place > after]
    # The parts of a long title come in any order, unless a word such as "to" relates them.
    is_title = len(shared) > 3 and not (a.is_sentence or b.is_sentence)
    return any(word in stop_words() or not is_title for word in pivots)


def _single_words(wording: Wording) -> set[str]:
    ordered = sorted(wording.words)
    return wording.distinct - {word for word, other in itertools.pairwise(ordered) if word == other}
