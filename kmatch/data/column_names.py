"""The names that people give their columns, in the form that `cells.as_name` returns."""

import re
from collections.abc import Iterator, Sequence

from kmatch.data.cells import as_name

_STEMS = ("text", "sentence", "sent", "question", "query", "title", "string", "name", "q", "s")
_SIDES = (("a", "b"), ("1", "2"), ("left", "right"))
TEXT_PAIRS = [
    *((stem + first, stem + second) for stem in _STEMS for first, second in _SIDES),
    ("premise", "hypothesis"),
    ("text", "textpair"),
    ("left", "right"),
]
QUERIES = ("query", "question")
CANDIDATES = ("answer", "candidate", "passage", "document", "doc", "response")
CANDIDATES_BESIDE_A_QUERY = ("sentence", "text")
LABELS = ("label", "labels", "goldlabel")
OTHER_LABELS = (
    *("score", "similarity", "similar", "relevance", "relevant", "grade", "rating", "class"),
    *("match", "ismatch", "duplicate", "isduplicate", "correct", "iscorrect", "target"),
    *("relatednessscore", "entailmentjudgment"),
)
GROUPS = ("group", "groupid", "questionid", "queryid", "qid")

ALL = frozenset[str]().union(
    *TEXT_PAIRS, QUERIES, CANDIDATES, CANDIDATES_BESIDE_A_QUERY, LABELS, OTHER_LABELS, GROUPS
)


def in_order_of_trust(header: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Yields roles, each with names that are equally good evidence for it."""
    present = set(map(as_name, header))
    pairs = [pair for pair in TEXT_PAIRS if present.issuperset(pair)]
    yield "text_a", [first for first, _ in pairs]
    yield "text_b", [second for _, second in pairs]
    yield "text_a", QUERIES
    yield "text_b", CANDIDATES
    if present.intersection(QUERIES):
        yield "text_b", CANDIDATES_BESIDE_A_QUERY
    yield "label", LABELS
    yield "label", OTHER_LABELS
    yield "group", GROUPS


def is_id(name: str) -> bool:
    return re.search(r"(^|[\W_])(?i:id|index)$|[a-z]I[Dd]$", name) is not None
