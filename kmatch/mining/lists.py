"""Makes lists of right and wrong candidates from an FAQ, to train and judge a model on."""

import collections
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kmatch.errors import UserError
from kmatch.formats.cells import folded
from kmatch.indexes.bm25 import MINING_POSTINGS, BM25Index

_FEWEST_TO_SPARE = 3  # An answer gives up a question for dev if it has this many.
_POSITIVES = 2
_DEV_PAIRS, _MOST_DEV_QUERIES, _MOST_DEV_POSITIVES, _MOST_DEV_NEGATIVES = 18_000, 300, 5, 120
_FEW = 5


class RankedList(NamedTuple):
    """A query, with the grade of each of its candidates."""

    query: str
    grades: dict[str, int]


class FAQLists:
    """Pairs each question with others that have its answer, and with the answer itself.

    Args:
        entries: The FAQ's questions, each with its answer.
        queries: Real queries in the same form. If any has one of the FAQ's answers, they make dev.
            Otherwise dev takes a question from each answer that can spare one.
        gist: Returns the words that stand for an answer, if there are any.

    Attributes:
        train, dev: The lists of each split.
        answers: The number of different answers.
        judges: How many of dev's queries can tell whether training helps to match questions.
    """

    def __init__(
        self,
        entries: Sequence[tuple[str, str]],
        queries: Sequence[tuple[str, str]],
        gist: Callable[[str], str],
    ) -> None:
        self._random = random.Random(0)
        by_answer: dict[str, dict[str, str]] = collections.defaultdict(dict)
        self._gists: dict[str, str] = {}
        for question, answer in sorted(entries):
            by_answer[folded(answer)].setdefault(folded(question), question)
            self._gists.setdefault(folded(answer), gist(answer))
        self._questions = {answer: list(own.values()) for answer, own in by_answer.items()}
        self.answers = len(by_answer)
        if self.answers < 2:
            raise UserError("An FAQ needs at least two different answers. Check `answer_column`.")

        asked = sorted(
            {(text, folded(a)) for text, a in queries if text and folded(a) in by_answer}
        )
        held_out = self._sampled(asked) if asked else self._spare_questions()
        self.judges = len(held_out)
        self._entries = [(text, a) for a, own in self._questions.items() for text in own]
        self._by_words = BM25Index([text for text, _ in self._entries], MINING_POSTINGS)
        self.train = [self._for_training(*entry) for entry in self._entries]
        # A run needs a dev split even if it trains nothing, and a few of train's lists then do.
        size = min(_DEV_PAIRS // max(self.judges, 1), _MOST_DEV_NEGATIVES)
        self.dev = [self._for_dev(*each, size) for each in held_out] or self._stand_ins()

    def _sampled(self, queries: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return self._random.sample(queries, min(len(queries), _MOST_DEV_QUERIES))

    def _spare_questions(self) -> list[tuple[str, str]]:
        """Takes one question out of each answer that has enough of them, and returns those."""
        rich = (each for each in self._questions.items() if len(each[1]) >= _FEWEST_TO_SPARE)
        spare = self._sampled([(self._random.choice(own), answer) for answer, own in rich])
        for question, answer in spare:
            self._questions[answer].remove(question)
        return spare

    def _for_training(self, question: str, answer: str) -> RankedList:
        """The other questions in a batch serve as negatives, so few lists need one of their own."""
        own = self._questions[answer]
        at = own.index(question)
        right = [*(own[at + 1 :] + own[:at])[:_POSITIVES], self._gists[answer]]
        grades = dict.fromkeys(filter(None, right), 1) or {question: 1}
        count = int(at == 0 or len(grades) < 2)
        return RankedList(question, dict.fromkeys(self._wrong(question, answer, count), 0) | grades)

    def _for_dev(self, query: str, answer: str, size: int) -> RankedList:
        right = dict.fromkeys(self._questions[answer][:_MOST_DEV_POSITIVES], 1)
        return RankedList(query, dict.fromkeys(self._wrong(query, answer, size), 0) | right)

    def _stand_ins(self) -> list[RankedList]:
        return [each for each in self.train if not all(each.grades.values())][:_FEW]

    def _wrong(self, query: str, answer: str, count: int) -> list[str]:
        """Returns other answers' questions: those that share most words, and then random ones."""
        if not count:
            return []
        own, total = set(map(folded, [query, *self._questions[answer]])), len(self._entries)
        [(nearest, _)] = self._by_words.matches([query], count // 2 + len(own))
        drawn = self._random.sample(range(total), min(count + len(own), total))
        texts = (self._entries[at][0] for at in [*nearest.tolist(), *drawn])
        return list(dict.fromkeys(text for text in texts if folded(text) not in own))[:count]
