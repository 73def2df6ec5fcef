"""Escapes CSV cells that a spreadsheet would run as formulas, and unescapes them on reading."""

import re
import unicodedata

_REFERENCE = r"\$?[a-z]{1,3}\$?\d+"
_OPERAND = rf'(?:{_REFERENCE}|\d+(?:\.\d+)?%?|"[^"]*+")'
_GAP = r"[\s()+-]*+"
_SIGNED = re.compile(r"['\s\x00-\x1f]*+([-=+@－＝＋＠﹣﹦﹢﹫].+)", re.DOTALL)
# After `+`, `-` or `@`, only these make a formula. `- my order` and `+44 000 000` have none.
_ACTIVE_PART = re.compile(
    r"""
    [^\W\d][\d.]{0,9}\(                     # A call: SUM(
    | [-+@=*/^&,;(]\s*+[a-z_][\w.]*+\s++\(  # A call with a space: @SUM (
    | \|                                    # A link to a program: cmd|' /C calc'!A0
    | ![\w$']                               # A cell of another sheet or file: Sheet2!A1
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ARITHMETIC = re.compile(
    rf"@?{_GAP}(?:{_REFERENCE}|{_OPERAND}(?:[\s)]*+[-+*/^&=<>:]{{1,2}}+{_GAP}{_OPERAND})++)[\s)]*+",
    re.IGNORECASE,
)


def guarded(text: str) -> str:
    """Puts a `'` before a formula, so that a spreadsheet shows it as text.

    A formula that already follows a `'` gains one more, which lets `unguarded` restore any text.
    """
    return f"'{text}" if _is_formula(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _is_formula(text) else text


def _is_formula(text: str) -> bool:
    if not (signed := _SIGNED.match(text)):
        return False
    body = unicodedata.normalize("NFKC", signed[1])  # East Asian Excel runs full-width signs too.
    return body.startswith("=") or bool(_ACTIVE_PART.search(body) or _ARITHMETIC.fullmatch(body))
