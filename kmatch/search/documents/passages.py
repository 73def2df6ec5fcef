"""Splits a long document into overlapping passages, which end with a sentence where they can."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import regex

from kmatch.indexes.bm25 import CHARACTER_WORD
from kmatch.search.documents.corpus import Document

Span = tuple[int, int]  # Where a passage starts and ends in its document, in characters.

PASSAGE_WORDS = 100  # The words of a passage, without those that it shares with its neighbours.
_WHOLE = 3  # A document of up to this many passages' words is not split.
_FEWEST_WORDS = 3
_VERY_LONG, _SHORTEST_SENTENCE, _LONGEST_SENTENCE = 1000, 5, 40  # These count words.
# Two characters of a script without spaces count as a word. So do 24 of anything unbroken.
_WORD = regex.compile(rf"(?:{CHARACTER_WORD}){{1,2}}\p{{P}}*|(?:(?!{CHARACTER_WORD})\S){{1,24}}")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']*\s*$|\n")


class Passage(NamedTuple):
    document: int
    start: int
    end: int
    searched: str  # What the encoder and BM25 read: the passage, below its document's title.
    is_sentence: bool = False


def searched_text(document: Document, start: int, end: int) -> str:
    passage = document.text[start:end]
    return passage if passage.startswith(document.title) else f"{document.title}\n{passage}".strip()


def passages_of(
    documents: list[Document], are_too_long: Callable[[list[str]], np.ndarray]
) -> list[Passage]:
    """Splits every document that is not blank. Passages that are too long are split again.

    A passage's vector hardly shows one fact among other subjects. So each sentence of a very long
    document is a passage too.
    """

    def parts(at: int, start: int, end: int, size: int, whole: int) -> list[Passage]:
        document = documents[at]
        return [
            Passage(at, start + a, start + b, searched_text(document, start + a, start + b))
            for a, b in split(document.text[start:end], size, whole)
        ]

    filled = (at for at, document in enumerate(documents) if document.text or document.title)
    waiting = [
        passage
        for at in filled
        for passage in parts(at, 0, len(documents[at].text), PASSAGE_WORDS, _WHOLE)
    ]
    done: list[Passage] = []
    size = PASSAGE_WORDS
    while waiting and size >= _FEWEST_WORDS:
        too_long = are_too_long([passage.searched for passage in waiting])
        done += itertools.compress(waiting, ~too_long)
        long = itertools.compress(waiting, too_long)
        waiting = [part for at, start, end, *_ in long for part in parts(at, start, end, size, 1)]
        size //= 2
    done += (
        Passage(at, start, end, searched_text(document, start, end), is_sentence=True)
        for at, document in enumerate(documents)
        for start, end in _sentences(document.text)
    )
    return sorted({*done, *waiting}, key=lambda each: (each.document, each.is_sentence, each))


def _sentences(text: str) -> Iterator[Span]:
    """Yields a very long text's sentences. Short ones are joined, and long ones are cut."""
    words = [word.span() for word in _WORD.finditer(text)] if len(text) > _VERY_LONG else []
    if len(words) <= _VERY_LONG:
        return
    first = 0
    for end in range(1, len(words) + 1):
        is_full = end == len(words) or end - first == _LONGEST_SENTENCE
        if is_full or (end - first >= _SHORTEST_SENTENCE and _is_break(text, words, end)):
            yield words[first][0], words[end - 1][1]
            first = end


def _is_break(text: str, words: list[Span], at: int) -> bool:
    """Returns whether a sentence or a line ends before the word at `at`."""
    return bool(_SENTENCE_END.search(text[words[at - 1][0] : words[at][0]]))


def split(text: str, size: int = PASSAGE_WORDS, whole: int = _WHOLE) -> list[Span]:
    """Returns the passages of `text`. One of at most `whole * size` words is a single passage.

    A longer text is cut into equal parts of at most `size` words. Each part then grows at both
    ends by a tenth of `size`, and by up to a third if that reaches the end of a sentence.
    """
    if len(text) <= whole * size:
        return [(0, len(text))]
    words = [word.span() for word in _WORD.finditer(text)]
    if len(words) <= whole * size:
        return [(0, len(text))]

    def grown(cut: int, direction: int) -> int:
        reach = range(size // 10, size // 3 + 1)
        places = [min(max(cut + direction * step, 0), len(words)) for step in reach]
        breaks = (at for at in places if at in (0, len(words)) or _is_break(text, words, at))
        return next(breaks, places[0])

    parts = -(-len(words) // size)
    cuts = [len(words) * part // parts for part in range(parts + 1)]
    return [
        (words[grown(first, -1)][0], words[grown(end, 1) - 1][1])
        for first, end in itertools.pairwise(cuts)
    ]
