"""Puts labelled queries to an FAQ, and records what each one got."""

import collections
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from kmatch.formats.cells import folded
from kmatch.indexes.bm25 import BM25Index
from kmatch.search.faq import FAQ
from kmatch.search.right_entries import Asked, equal_entries

Record = dict[str, Any]

# The `kind` of a record: its query has right entries, has none, or is its answer's only question.
ANSWERABLE, UNANSWERABLE, ALONE = "answerable", "unanswerable", "alone"

_MOST_ROUNDS, _MOST_OWN_QUESTIONS = 5, 1000


def ask(faq: FAQ, asked: Asked) -> list[Record]:
    """Ranks the FAQ for each query, and returns a prediction record for each."""
    unanswerable = _ranked(faq, {query: [] for query in asked.unanswerable}, UNANSWERABLE)
    return [*_ranked(faq, asked.right, ANSWERABLE), *unanswerable]


def ask_own_questions(faq: FAQ, learned: Collection[str]) -> list[Record]:
    """Tests an FAQ on its own questions, but for the `learned` ones that the model trained on.

    Each round takes one question from every answer that has several, and asks the rest of the
    FAQ. An answer's only question can show no more than how high wrong entries score.
    """
    rows_of: dict[int, dict[str, list[int]]] = collections.defaultdict(dict)
    for row, text in enumerate(faq.candidates):
        if text:
            rows_of[faq.groups[row]].setdefault(folded(text), []).append(row)
    rounds: dict[int, list[list[int]]] = collections.defaultdict(list)
    for questions in rows_of.values():
        unseen = [rows for rows in questions.values() if faq.candidates[rows[0]] not in learned]
        for number, rows in enumerate(unseen[:_MOST_ROUNDS]):
            rounds[number if len(questions) > 1 else -1].append(rows)

    records: list[Record] = []
    # Round -1 has the answers' only questions. It comes second, in case the room runs out.
    for number in sorted(rounds, key=lambda number: (number > 0, abs(number))):
        if (room := _MOST_OWN_QUESTIONS - len(records)) <= 0:
            break
        taken = rounds[number][:: -(-len(rounds[number]) // room)]
        rest = faq.without({row for rows in taken for row in rows}) if number >= 0 else faq
        equals, groups = equal_entries(rest, rest.replies), rest.groups
        giving = collections.defaultdict(set)
        for position, rows in enumerate(rest.rows):
            giving[groups[rows[0]]].add(position)
        right = {}
        for row, *_ in taken:
            query = faq.candidates[row]
            right[query] = sorted(giving[groups[row]] | equals.get(folded(query), set()))
        right = {query: own for query, own in right.items() if len(own) < len(rest.distinct)}
        records += _ranked(rest, right, ANSWERABLE if number >= 0 else ALONE)
    return records


def _ranked(faq: FAQ, right: dict[str, list[int]], kind: str) -> Iterator[Record]:
    if not right:
        return
    size, queries = faq.shortlist.size, list(right)
    by_words = BM25Index(faq.distinct).search(queries, 1).positions[:, 0]
    scored = faq.scored(queries, spare=max(map(len, right.values())))
    for query, bm25_best, (positions, scores) in zip(queries, by_words, scored, strict=True):
        is_right = np.isin(positions, right[query])
        ranked = faq.best(positions[:size], scores[:size]).candidates
        record: Record = {
            "query": query,
            "kind": kind,
            "right": [faq.distinct[position] for position in right[query]],
            "best": ranked[0].text,
            "score": ranked[0].score,
            # With the right entries withheld, the next ones move up into the shortlist.
            "best_wrong_score": float(scores[~is_right][:size].max(initial=-np.inf)),
        }
        if kind == ANSWERABLE:
            wanted = _answers_of(faq, right[query])
            listed = [faq.groups[each.position] for each in ranked]
            ranks = (rank for rank, group in enumerate(listed, 1) if group in wanted)
            shortlisted = _answers_of(faq, positions[:size][is_right[:size]].tolist())
            record |= {
                "rank_of_right": next(ranks, None),
                "right_answers": len(wanted),
                "recall": len(wanted.intersection(listed)) / len(wanted),
                "shortlisted": bool(shortlisted),
                "shortlist_recall": len(shortlisted) / len(wanted),
                "bm25_is_right": bool(bm25_best in right[query]),
            }
        yield record


def _answers_of(faq: FAQ, positions: list[int]) -> set[int]:
    return {faq.groups[row] for position in positions for row in faq.rows[position]}
