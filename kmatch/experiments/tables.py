"""Formats rows of text as a table, for a terminal or Markdown. The first row is the header."""

import math
from collections.abc import Sequence

Table = Sequence[Sequence[str]]


def plain(table: Table) -> str:
    rows = [[_printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def markdown(table: Table) -> str:
    header, *rows = (f"| {' | '.join(row)} |" for row in table)
    return "\n".join([header, "|" + "---|" * len(table[0]), *rows])


def p_text(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
