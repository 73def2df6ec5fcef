"""HTML in which every string is text, unless a function here made it."""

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
    """Markup. Any operation on it gives a plain string, which is escaped like all others."""


def join(*parts: str) -> Html:
    return Html("".join(part if isinstance(part, Html) else _escaped(part) for part in parts))


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    """An attribute's `_` stands for `-`, and is dropped at the end, as in `class_`."""
    pairs = (
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(value)}"'
        for key, value in attributes.items()
    )
    closing = "" if name in _VOID else f"</{name}>"
    return Html(f"<{name}{''.join(pairs)}>{join(*children)}{closing}")


def _escaped(text: str) -> str:
    return html.escape(_CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text))


def own(text: str, limit: int = LONGEST_NAME) -> Html:
    """A user's text: cut to `limit`, and in its own direction, which cannot spill over."""
    return tag("bdi", text if len(text) <= limit else f"{text[:limit]}…")


def section(title: str, *parts: str) -> Html:
    return tag("section", tag("h2", title), *parts)


def notice(*words: str) -> Html:
    return tag("p", *words, class_="notice")


def figure(panels: Iterable[Html], *reading: str) -> Html:
    """Panels side by side, over the words on how to read them."""
    return tag("figure", tag("div", *panels, class_="panels"), tag("figcaption", *reading))


def panel(title: str, *content: Html) -> Html:
    return tag("div", tag("h4", title), *content, class_="panel")


def table(rows: Iterable[Sequence[str]], kind: str = "figures") -> Html:
    """The first row is the header. `kind` is a class of the style sheet."""
    cells = ([tag("td" if n else "th", text) for text in row] for n, row in enumerate(rows))
    return grid(cells, kind)


def grid(rows: Iterable[Sequence[Html]], kind: str) -> Html:
    """A table of ready-made cells."""
    lines = (tag("tr", *row) for row in rows)
    return tag("div", tag("table", *lines, class_=kind), class_="scrolls")


def shaded(text: str, strength: float, **attributes: str) -> Html:
    """A cell that is blue for a `strength` up to 1, and orange for one down to -1."""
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
    page = tag("html", head, tag("body", tag("h1", own(title, LONGEST_TEXT)), *body), lang="en")
    return f"<!DOCTYPE html>\n{page}\n"
