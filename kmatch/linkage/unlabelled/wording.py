"""Splits a cell into the words and numbers that it is compared by."""

import functools
import unicodedata

import regex

from kmatch.formats.cells import folded
from kmatch.indexes.bm25 import CHARACTER_WORD
from kmatch.linkage.unlabelled import word_lists

_REWRITES = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?:\bca|\bwo)?n['’]t\b", " not"),
        (r"\bno\b\.?(?= ?\d)|#(?= ?\d)", " "),  # These stand for "number".
        (r"(?<=\d),(?=\d{3}(?!\d))|['’\p{Default_Ignorable_Code_Point}]", ""),
        (r"(?<=\d),(?=\d)", "."),
        (r"(?<=\d)(?:st|nd|rd|th|\.0+)\b(?!\.\d)", ""),
        ("&", " and "),
    ]
]
_NEEDS_REWRITING = regex.compile(r"[^a-z ?.,]")
_ACCENTS = regex.compile(r"[\u0300-\u036f]")
_CHARACTER_WORD = regex.compile(CHARACTER_WORD)
_TOKEN = regex.compile(
    r"(?:(?<!\S)-(?=\d))?[\p{L}\p{M}\p{N}]+(?:[-./_][\p{L}\p{M}\p{N}]+)*|[\p{So}+#--[®™©°]]",
    regex.V1,
)
_INSIDE_CODE = regex.compile(r"(?<=.)[-_]|(?<!\d)[./]|[./](?!\d)")
_BETWEEN_PARTS = regex.compile(r"[-/_]")
_NUMBER = regex.compile(r"-?\d+(?:[./]\d+)*")
_QUESTION_END = regex.compile(r"[?!。؟]\W*$")
_FEWEST_SENTENCE_WORDS, _STOP_WORD_SHARE = 3, 0.25


class Wording:
    """A cell's words, with case, accents, punctuation and common abbreviations evened out.

    Attributes:
        words: The words in order. A code such as "SR-1200/B" is one word, "sr1200b".
        distinct: The same as a set.
        numbers: The words that have a digit, and any names of days and months.
    """

    def __init__(self, cell: str) -> None:
        text = folded(cell)
        if not text.isascii():
            bare = _ACCENTS.sub("", unicodedata.normalize("NFD", text))
            text = _CHARACTER_WORD.sub(r" \g<0> ", unicodedata.normalize("NFC", bare))
        for pattern, replacement in _REWRITES if _NEEDS_REWRITING.search(text) else ():
            text = pattern.sub(replacement, text)
        self._text = text
        parts = [part for token in _TOKEN.findall(text) for part in _parts(token)]
        self.words = [word_lists.SYNONYMS.get(part, part) for part in parts]
        self.distinct = set(self.words)
        self.numbers = {w for w in self.distinct if not w.isalpha() and _NUMBER.search(w)}
        self.numbers |= self.distinct & word_lists.DATES

    @functools.cached_property
    def is_sentence(self) -> bool:
        """Whether it is running text, which can be reworded, rather than a name or a title."""
        if len(self.words) < _FEWEST_SENTENCE_WORDS:
            return False
        if _QUESTION_END.search(self._text[-4:]):
            return True
        wanted = max(2, _STOP_WORD_SHARE * len(self.words))
        found = [word for word in self.words if word in stop_words()]
        return len(found) >= wanted and any(
            sum(word in language for word in found) >= wanted for language in _stop_word_lists()
        )

    @functools.cached_property
    def runs(self) -> dict[str, tuple[str, ...]]:
        """Each two or three words in a row, under their spelling without the spaces."""
        words = self.words
        runs = (tuple(words[at : at + size]) for size in (2, 3) for at in range(len(words) - 1))
        return {"".join(run): run for run in runs}

    def missing_from(self, other: "Wording") -> set[str]:
        """Returns the words that `other` lacks, however either text places its spaces."""
        if missing := self.distinct - other.distinct:
            missing -= other.runs.keys()
            missing = missing.difference(
                *(self.runs[run] for run in other.distinct & self.runs.keys())
            )
        return missing

    def has_number_missing_from(self, other: "Wording") -> bool:
        """A bare number is also found within a code, as "8" is in "8GB"."""
        missing = self.numbers & self.missing_from(other)
        return bool(missing) and not missing <= set(_NUMBER.findall(" ".join(other.numbers)))


wording_of = functools.lru_cache(1 << 15)(Wording)


@functools.cache
def stop_words() -> frozenset[str]:
    """Returns the commonest words of about a dozen languages."""
    return frozenset().union(*_stop_word_lists())


@functools.cache
def _stop_word_lists() -> list[frozenset[str]]:
    from bm25s import stopwords  # It is slow to import.

    lists = (words for name, words in vars(stopwords).items() if name.startswith("STOPWORDS_"))
    # A lone Latin letter is more often an initial.
    return [frozenset(w for w in words if len(w) > 1 or not w.isascii()) for words in lists]


def _parts(token: str) -> list[str]:
    if token.isalnum():
        return [token]
    if _NUMBER.search(token):
        return [_INSIDE_CODE.sub("", token)]
    return _BETWEEN_PARTS.split(token.replace(".", ""))
