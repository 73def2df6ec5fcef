"""Chooses each question's wrong answers, and passes over those that may well be right."""

import collections
import dataclasses
import functools
import itertools
import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kmatch.indexes.bm25 import MINING_POSTINGS, BM25Index
from kmatch.indexes.vectors import VectorIndex
from kmatch.mining.texts import Texts

SAME_QUESTION = "answer of the same question"
NEAR_COPY = "near-copy of the right answer or the question"
SIMILAR_QUESTION = "answer of a near-identical question"
WITHIN_MARGIN = "within the margin of the right answer"
_SPARE_CANDIDATES = 50  # The search goes this much deeper, since some are passed over.
_QUESTIONS_PER_SEARCH = 128


class Group(NamedTuple):
    """Holds a question and its right and wrong answers, each as its number in `Texts`."""

    question: int
    right: list[int]
    hard: list[int]
    random: list[int]


@dataclasses.dataclass(frozen=True)
class Recipe:
    hard: int
    random: int
    seed: int
    margin: float | None = None  # It applies only to a search by vectors.


class Miner:
    """Finds negatives among the answers of `pairs`, which is `[pairs, 2]` numbers of texts.

    With `vectors`, of unit length and one for each text, it searches by cosine and not by BM25.
    """

    def __init__(
        self, texts: Texts, pairs: np.ndarray, recipe: Recipe, vectors: np.ndarray | None
    ) -> None:
        self.passed_over: collections.Counter[str] = collections.Counter()
        self._texts, self._recipe, self._vectors = texts, recipe, vectors
        self._originals: list[int] = texts.originals.tolist()
        # Of an answer's copies, only the first is a candidate.
        answers = np.unique(pairs[:, 1])
        self._pool = answers[np.unique(texts.originals[answers], return_index=True)[1]]
        originals = texts.originals[pairs]
        self._answers_of, self._questions_of = _lists(originals), _lists(originals[:, ::-1])
        self._questions_by_word = functools.lru_cache(4096)(self._index_questions)

    def groups(self, pairs: np.ndarray) -> Iterator[Group]:
        """Yields a group for each question. Random negatives make up for any lack of hard ones."""
        recipe, answers_of = self._recipe, _lists(pairs)
        wanted = recipe.hard + recipe.random
        found = self._shortlists(list(answers_of))
        for (question, right), shortlist in zip(answers_of.items(), found, strict=True):
            seen: set[int] = set()
            hard = list(itertools.islice(self._wrong(question, shortlist, seen), recipe.hard))
            others = self._wrong(question, self._draw(question, wanted + _SPARE_CANDIDATES), seen)
            yield Group(question, right, hard, list(itertools.islice(others, wanted - len(hard))))

    def _shortlists(self, questions: list[int]) -> Iterator[Iterable[int]]:
        """Yields, for each question, the positions in the pool of its nearest answers."""
        depth, strings = self._recipe.hard + _SPARE_CANDIDATES, self._texts.strings
        if not self._recipe.hard:
            yield from [()] * len(questions)
        elif self._vectors is None:
            by_words = BM25Index([strings[answer] for answer in self._pool], MINING_POSTINGS)
            for positions, _ in by_words.matches([strings[at] for at in questions], depth):
                yield positions
        else:
            by_vectors = VectorIndex(self._vectors[self._pool])
            for start in range(0, len(questions), _QUESTIONS_PER_SEARCH):
                queries = self._vectors[questions[start : start + _QUESTIONS_PER_SEARCH]]
                yield from by_vectors.search(queries, depth).positions

    def _draw(self, question: int, count: int) -> list[int]:
        generator = random.Random(f"{self._recipe.seed} {self._texts.strings[question]}")
        return generator.sample(range(len(self._pool)), min(count, len(self._pool)))

    def _wrong(self, question: int, positions: Iterable[int], seen: set[int]) -> Iterator[int]:
        original = self._originals[question]
        right, ceiling = set(self._answers_of[original]), None
        vectors, margin = self._vectors, self._recipe.margin
        if vectors is not None and margin is not None:
            ceiling = (vectors[list(right)] @ vectors[question]).min() - margin
        for position in positions:
            candidate = int(self._pool[position])
            if candidate in seen:
                continue
            seen.add(candidate)
            reason = self._why_likely_right(original, right, self._originals[candidate])
            if not reason and vectors is not None and ceiling is not None:
                reason = WITHIN_MARGIN if vectors[candidate] @ vectors[question] > ceiling else None
            if reason:
                self.passed_over[reason] += 1
            else:
                yield candidate

    def _why_likely_right(self, question: int, right: set[int], candidate: int) -> str | None:
        are_alike = self._texts.are_alike
        # Where both sides are of one kind, as paraphrases are, a pair may be given in reverse.
        if candidate in right or question in self._answers_of.get(candidate, ()):
            return SAME_QUESTION
        if any(are_alike(candidate, text) for text in (question, *right)):
            return NEAR_COPY
        askers = self._questions_by_word(candidate)
        for word in self._texts.rarest_words(question):
            if any(are_alike(question, other) for other in askers.get(word, ())):
                return SIMILAR_QUESTION
        return None

    def _index_questions(self, answer: int) -> dict[str, list[int]]:
        """Indexes an answer's questions by their rarest words, as there may be thousands."""
        index = collections.defaultdict(list)
        for question in self._questions_of[answer]:
            for word in self._texts.rarest_words(question):
                index[word].append(question)
        return index


def _lists(pairs: np.ndarray) -> dict[int, list[int]]:
    """Maps each value in the first column of `[pairs, 2]` to the values beside it."""
    lists: dict[int, list[int]] = {}
    for key, value in pairs.tolist():
        lists.setdefault(key, []).append(value)
    return lists
