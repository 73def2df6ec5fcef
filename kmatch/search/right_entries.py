"""Working out from labels which of an FAQ's entries are right for each query."""

import collections
import dataclasses
import logging

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.errors import UserError
from kmatch.formats.cells import folded, quoted
from kmatch.search.faq import FAQ
from kmatch.search.questions import Question

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Asked:
    """Labelled queries to put to an FAQ.

    Attributes:
        right: For each query that has right entries, their positions in `FAQ.distinct`.
        total: The number of all labelled queries, whether or not they count.
        unanswerable: The queries that are known to have no right entry.
    """

    right: dict[str, list[int]]
    total: int
    unanswerable: list[str] = dataclasses.field(default_factory=list)


def from_pairs(faq: FAQ, answers: list[str] | None, pairs: Pairs) -> Asked:
    """Finds each query's right entries, from the matching pairs among `pairs`.

    An entry is also right if it has the same folded text as a right one, or shares one of the
    `answers` with it.
    """
    task = faq.model.calibrated_task
    equals = equal_entries(faq, answers)
    texts = list(map(pairs.texts, range(len(pairs))))
    matches = [texts[row] for row in np.flatnonzero(task.is_positive(pairs.labels))]
    # The entries are text_a only if the model is symmetric, or its user allowed the swap.
    hits = [sum(folded(pair[side]) in equals for pair in matches) for side in (0, 1)]
    asked, entry = (1, 0) if hits[0] > hits[1] else (0, 1)
    right: dict[str, set[int]] = collections.defaultdict(set)
    for pair in matches:
        if positions := equals.get(folded(pair[entry])):
            right[pair[asked]] |= positions
    total = len({pair[asked] for pair in texts})
    return Asked({query: sorted(positions) for query, positions in right.items()}, total)


def from_questions(faq: FAQ, questions: list[Question], subject: str) -> Asked:
    """Finds the entries that give each question's answer. A blank answer means that none does."""
    giving: dict[str, set[int]] = collections.defaultdict(set)
    if faq.replies:
        for position, rows in enumerate(faq.rows):
            for row in rows:
                giving[folded(faq.replies[row])].add(position)
    right: dict[str, set[int]] = collections.defaultdict(set)
    answerable = [each for each in questions if each.text and each.answer]
    for text, answer in answerable:
        if positions := giving.get(folded(answer)):
            right[text] |= positions
    if unknown := [each.answer for each in answerable if folded(each.answer) not in giving]:
        problem = f"{len(unknown):,} answers in {subject} are not in the FAQ, such as "
        problem += quoted(unknown[0])
        if not right:
            raise UserError(f"{problem}. Give each query its answer as the FAQ spells it.")
        log.warning(f"Warning: {problem}. Their queries are left out.")
    answered = {each.text for each in answerable}
    others = list(dict.fromkeys(t for t, _ in questions if t and t not in answered))
    return Asked({t: sorted(own) for t, own in right.items()}, len(answered) + len(others), others)


def equal_entries(faq: FAQ, answers: list[str] | None) -> dict[str, set[int]]:
    """Maps each folded text to the positions of the entries that have it or share its answer."""
    reading_alike: dict[str, set[int]] = collections.defaultdict(set)
    for position, text in enumerate(faq.distinct):
        reading_alike[folded(text)].add(position)
    if answers is None:
        return dict(reading_alike)
    answers_of = [{folded(answers[row]) for row in rows} - {""} for rows in faq.rows]
    giving: dict[str, set[int]] = collections.defaultdict(set)
    for position, own in enumerate(answers_of):
        for answer in own:
            giving[answer].add(position)
    return {
        text: alike.union(*(giving[answer] for at in alike for answer in answers_of[at]))
        for text, alike in reading_alike.items()
    }
