"""Working out from labelled pairs which of an FAQ's entries are right for each query."""

import collections

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.formats.cells import folded
from kmatch.search.faq import FAQ


def right_entries(
    faq: FAQ, answers: list[str] | None, pairs: Pairs
) -> tuple[dict[str, list[int]], int]:
    """Finds each query's right entries, from the matching pairs among `pairs`.

    An entry is also right if it has the same folded text as a right one, or shares one of the
    `answers` with it.

    Returns:
        For each query that has right entries, their positions in `faq.distinct`. Then the number
        of all queries.
    """
    task = faq.model.calibrated_task
    equals = _equal_entries(faq, answers)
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
    return {query: sorted(positions) for query, positions in right.items()}, total


def _equal_entries(faq: FAQ, answers: list[str] | None) -> dict[str, set[int]]:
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
