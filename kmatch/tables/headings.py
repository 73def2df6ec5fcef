"""Tells the heading of a single column of texts from its first text."""

import re
from collections.abc import Collection

from kmatch.formats.cells import as_name

_NOUNS = (
    *("text", "title", "name", "question", "query", "answer", "description", "sentence"),
    *("content", "body", "message", "comment", "subject", "summary", "headline", "heading"),
    *("utterance", "phrase", "prompt", "review", "post", "tweet", "document", "passage"),
    *("paragraph", "abstract", "caption", "keyword", "term", "entry", "candidate", "response"),
    *("product", "item", "company", "address", "note", "string", "value", "input", "id", "sku"),
    *("city", "town", "street", "country", "phone", "email", "brand", "vendor", "supplier"),
)
_OWNERS = (
    *("", "product", "item", "customer", "user", "company", "job", "ticket", "issue", "post"),
    *("page", "article", "book", "search", "full", "short", "long", "question", "review", "faq"),
)
_TRANSLATED = (
    *("queries", "entries", "summaries", "companies", "addresses"),
    *("frage", "titel", "beschreibung", "texte", "titre", "nom", "texto", "título", "nombre"),
    *("pregunta", "pergunta", "domanda", "testo", "vraag", "tekst", "вопрос", "текст", "название"),
    *("问题", "标题", "文本", "名称", "質問", "タイトル", "질문", "제목"),
)
# In the form that `cells.as_name` returns.
HEADINGS = frozenset(_TRANSLATED).union(
    owner + noun + plural for owner in _OWNERS for noun in _NOUNS for plural in ("", "s")
)
_IDENTIFIER = re.compile(r"[^\W\d_]+(_[^\W_]+)+|[a-z]+([A-Z][a-z]+)+|(?i:column) ?\d+")


def is_heading(first: str, below: list[str], known_names: Collection[str]) -> bool | None:
    """Returns None when the first row could be either the column's name or a text.

    A short first row is a text, such as `Refund`, unless something marks it as a name.
    """
    if as_name(first) in known_names or (first == "0" and not any(map(str.isdecimal, below))):
        return not first.endswith(("?", "!", "."))  # pandas names an unnamed column 0.
    words = first.split()
    if _IDENTIFIER.fullmatch(first) and not any(map(_IDENTIFIER.fullmatch, below)):
        return True if "_" in first or first[-1].isdigit() else None
    if len(words) == 2 and words[1].lower() in _NOUNS:  # `Listing title`, but also `Wrong name`.
        return None
    if len(words) > 1 or not (first.isalpha() and first.islower()):
        return False
    if sum(text[0].isupper() for text in below) > 0.8 * len(below):  # Unlike every text below.
        return True
    return False if any(len(text.split()) == 1 for text in below) else None
