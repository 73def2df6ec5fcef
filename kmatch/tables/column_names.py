"""Lists the usual names of columns, in the form that `cells.as_name` returns."""

import re
from collections.abc import Iterator, Sequence

from kmatch.formats.cells import as_name

_STEMS = ("text", "sentence", "sent", "question", "query", "title", "string", "name", "q", "s")
_SIDES = (("a", "b"), ("1", "2"), ("left", "right"))
TEXT_PAIRS = [
    *((stem + first, stem + second) for stem in _STEMS for first, second in _SIDES),
    ("premise", "hypothesis"),
    ("anchor", "positive"),
    ("text", "textpair"),
    ("left", "right"),
    ("first", "second"),
]
QUERIES = ("query", "question")
CANDIDATES = ("answer", "candidate", "passage", "document", "doc", "response")
CANDIDATES_BESIDE_A_QUERY = ("sentence", "text", "reply", "context")
# The names of an FAQ's two columns.
QUESTIONS = (
    *("question", "questions", "query", "utterance", "utterances", "example", "examples"),
    *("frage", "pregunta", "pergunta", "domanda", "vraag", "вопрос", "问题", "質問", "질문"),
)
ANSWERS = (
    *("answer", "answers", "reply", "response", "intent", "answerid", "antwort", "réponse"),
    *("respuesta", "resposta", "risposta", "antwoord", "ответ", "答案", "回答", "답변"),
)
POSITIVES = ("positive", "positives", "pos", "chosen", "correct", "correctanswer", "rightanswer")
LABELS = ("label", "labels", "goldlabel")
OTHER_LABELS = (
    *("score", "similarity", "similar", "relevance", "relevant", "grade", "rating", "class"),
    *("match", "ismatch", "duplicate", "isduplicate", "correct", "iscorrect", "target"),
    *("relatednessscore", "entailmentjudgment", "judgment", "judgement", "relatedness"),
    *("similarityscore", "relevancescore", "isrelevant", "isparaphrase", "goldscore"),
)
GROUPS = ("group", "groupid", "questionid", "queryid", "qid")
MOST_VERDICTS = 5  # A column with more different words than this holds topics or tags.

_LABEL_WORDS = re.compile(r"label|score|judg|relevan|similar|grade|rating|verdict")
_NEGATIVES = re.compile(r"(hard)?(neg(ativ|s?\d*$)|wrong|incorrect|rejected|distractor)")
_METADATA = re.compile(
    r"(is)?(position|pos|rank|ranking|order|page|fold|split|version|year|priority|category|topic"
    r"|published|public|active|enabled|visible|featured|archived|deleted|train|test|url)"
)

ALL = frozenset({"negative"}).union(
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


def side_of(name: str) -> str | None:
    """Returns the role that a text column's name suggests, or None if the name is unusual."""
    name = as_name(name)
    return "text_a" if name in QUERIES else "text_b" if name in CANDIDATES else None


def are_numbered(first: str, second: str) -> bool:
    """Returns whether two names differ only as `satz_1` and `satz_2` do, or `a` and `b`."""
    first, second = as_name(first), as_name(second)
    return any(
        first.endswith(a) and second == first.removesuffix(a) + b for a, b in (*_SIDES, ("0", "1"))
    )


def mentions_label(name: str) -> bool:
    """Returns whether it is a usual name of a label, or has one in it, as `human_score` does."""
    words = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)
    has_word = any(_LABEL_WORDS.match(word.lower()) for word in words)
    return as_name(name) in LABELS + OTHER_LABELS or (has_word and not is_id(name))


def is_negative(name: str) -> bool:
    """Returns whether it names the wrong answer of a triplet."""
    is_detail = is_id(name.removesuffix("s")) or mentions_label(name)  # Such as `neg_scores`.
    return _NEGATIVES.match(as_name(name)) is not None and not is_detail


def is_metadata(name: str) -> bool:
    """Returns whether the name is that of a detail of the row, not a judgement of the pair."""
    return _METADATA.fullmatch(as_name(name)) is not None


def is_id(name: str) -> bool:
    return re.search(r"(^|[\W_])(?i:id|index)$|[a-z]I[Dd]$", name) is not None
