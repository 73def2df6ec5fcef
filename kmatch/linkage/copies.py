"""Groups the rows that are copies of each other, which need no score."""

import collections

import regex

from kmatch.formats.cells import INVISIBLE, folded
from kmatch.inference.model import Model
from kmatch.inference.readability import tokenize

_SENTENCE_PUNCTUATION = regex.compile(r"\p{Terminal_Punctuation}(?!\d)")


def rows_of_copies(model: Model | None, texts: list[str]) -> dict[str, list[int]]:
    """Returns the rows of each set of copies, under the set's first text in sorted order.

    Copies have the same `_wording` and, under a model, the same tokens. Blank rows are left out.
    """
    identical: dict[str, list[int]] = collections.defaultdict(list)
    for row, text in enumerate(texts):
        identical[text].append(row)
    wordings = {text: _wording(text) for text in sorted(filter(None, identical))}
    counts = collections.Counter(wordings.values())
    alike = [text for text, wording in wordings.items() if counts[wording] > 1]
    firsts: dict[tuple[str, bytes], str] = {}
    tokens = [each.token_ids.tobytes() for each in tokenize(model, alike)] if model else None
    original = {
        text: firsts.setdefault((wordings[text], tokens[at] if tokens else b""), text)
        for at, text in enumerate(alike)
    }
    rows_of: dict[str, list[int]] = collections.defaultdict(list)
    for text in wordings:
        rows_of[original.get(text, text)] += identical[text]
    return rows_of


def _wording(text: str) -> str:
    """Removes differences of case, width, spacing and sentence punctuation."""
    return folded(_SENTENCE_PUNCTUATION.sub(" ", INVISIBLE.sub("", text))) or text
