"""Turns a text into the terms that a search of documents matches: stems, codes and bigrams."""

import functools
import itertools

import regex

from kmatch.indexes.bm25 import CHARACTER_WORD, words

# The ISO 639 code of each language that Snowball can stem.
_STEMMED = frozenset(
    {"ar", "ca", "cs", "da", "de", "el", "en", "eo", "es", "et", "eu", "fa", "fi", "fr", "ga"}
    | {"hi", "hu", "hy", "id", "it", "lt", "ne", "nl", "no", "pl", "pt", "ro", "ru", "sr", "sv"}
    | {"ta", "tr", "yi"}
)
# The names of bm25s' lists of stop words.
_STOP_LISTS = {"en": "EN_PLUS", "da": "DANISH", "de": "GERMAN", "es": "SPANISH", "fr": "FRENCH"}
_STOP_LISTS |= {"it": "ITALIAN", "nl": "DUTCH", "no": "NORWEGIAN", "pt": "PORTUGUESE"}
_STOP_LISTS |= {"ru": "RUSSIAN", "sv": "SWEDISH", "tr": "TURKISH"}
_DIGIT, _CHARACTER_WORD = regex.compile(r"\d"), regex.compile(CHARACTER_WORD)
_JOINED = regex.compile(r"\b[^\W_]++(?:[-./_:][^\W_]++)+")


def stop_words_of(language: str) -> list[str]:
    """Returns the commonest words of the language, or none if it has no list."""
    if language not in _STOP_LISTS:
        return []
    from bm25s import stopwords  # It is slow to import.

    return sorted(getattr(stopwords, f"STOPWORDS_{_STOP_LISTS[language]}"))


class Terms:
    """Returns a text's terms when it is called.

    A code such as `XR-500` counts both as its parts and as `xr500`. In a script without spaces,
    each pair of neighbouring characters is a term too.

    Args:
        language: An ISO 639 code. The words of an unknown language are not stemmed.
        stop_words: The words to drop.
    """

    def __init__(self, language: str, stop_words: list[str]) -> None:
        self.language, self.stop_words = language, stop_words
        self._dropped = frozenset(stop_words)
        self._stem = functools.lru_cache(1 << 18)(self._stem_of)

    def __call__(self, text: str) -> list[str]:
        found = words(text)
        terms = [self._stem(word) for word in found if word not in self._dropped]
        if _DIGIT.search(text):
            terms += ["".join(words(code)) for code in _JOINED.findall(text) if _DIGIT.search(code)]
        if not text.isascii() and _CHARACTER_WORD.search(text):
            neighbours = itertools.pairwise(found)
            terms += ["".join(two) for two in neighbours if all(map(_CHARACTER_WORD.match, two))]
        return terms

    def _stem_of(self, word: str) -> str:
        if self.language not in _STEMMED or not word.isalpha():
            return word
        import Stemmer

        # Threads cannot share a stemmer, and one with no cache of its own is cheap to make.
        return Stemmer.Stemmer(self.language, 0).stemWord(word)
