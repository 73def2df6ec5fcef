"""Builds HTML safely: every string is escaped, unless a function of this module made it."""

import html
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

LONGEST_TEXT = 400
LONGEST_NAME = 60

_STYLE = Path(__file__).with_name("style.css")
_TITLE_END = ": kmatch report"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_VOID = ("img", "meta")


class Html(str):
    """Marks a string as safe HTML. Any operation on it gives a plain string again."""


def join(*parts: str) -> Html:
    return Html("".join(part if isinstance(part, Html) else _escaped(part) for part in parts))


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    """Returns an element. In an attribute's name `_` stands for `-`, and `class_` for class."""
    pairs = (
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(value)}"'
        for key, value in attributes.items()
    )
    closing = "" if name in _VOID else f"</{name}>"
    return Html(f"<{name}{''.join(pairs)}>{join(*children)}{closing}")


def _escaped(text: str) -> str:
    return html.escape(_CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text))


def user_text(text: str, limit: int = LONGEST_NAME) -> Html:
    """Returns a user's text cut to `limit`, isolated so that right-to-left text stays in place."""
    return tag("bdi", text if len(text) <= limit else f"{text[:limit]}…")


def section(title: str, *parts: str) -> Html:
    return tag("section", tag("h2", title), *parts)


def notice(*words: str) -> Html:
    return tag("p", *words, class_="notice")


def figure(panels: Iterable[Html], *reading: str) -> Html:
    """Returns the panels side by side, above a caption that says how to read them."""
    return tag("figure", tag("div", *panels, class_="panels"), tag("figcaption", *reading))


def panel(title: str, *content: Html) -> Html:
    return tag("div", tag("h4", title), *content, class_="panel")


def table(rows: Iterable[Sequence[str]], kind: str = "figures") -> Html:
    """Returns a table whose first row is the header. `kind` is a class in the style sheet."""
    cells = ([tag("td" if n else "th", text) for text in row] for n, row in enumerate(rows))
    return grid(cells, kind)


def grid(rows: Iterable[Sequence[Html]], kind: str) -> Html:
    """Returns a table of cells that are already `th` or `td` elements."""
    lines = (tag("tr", *row) for row in rows)
    return tag("div", tag("table", *lines, class_=kind), class_="scrolls")


def shaded(text: str, strength: float, **attributes: str) -> Html:
    """Returns a table cell that is blue for a `strength` up to 1, and orange down to -1."""
    colour = "0 114 178" if strength >= 0 else "213 94 0"
    style = f"background:rgb({colour}/{abs(strength):.0%})"
    if text and abs(strength) > 0.65:
        style += ";color:#fff"
    return tag("td", text, style=style, **attributes)


def is_report(path: Path) -> bool:
    return f"{_TITLE_END}</title>".encode() in path.read_bytes()


def document(title: str, body: Iterable[Html]) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title + _TITLE_END),
        tag("style", Html(_STYLE.read_text("utf-8"))),
    )
    page = tag(
        "html", head, tag("body", tag("h1", user_text(title, LONGEST_TEXT)), *body), lang="en"
    )
    return f"<!DOCTYPE html>\n{page}\n"
