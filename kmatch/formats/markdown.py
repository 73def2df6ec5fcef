"""Keeps users' text from being read as Markdown or HTML."""

import re

# What opens a tag, a link, emphasis, code or a formula. A colon or an underscore does so only in
# some places, as in `https://` and `_word_`.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@]|:(?! )|(?<![^\W_])_|_(?![^\W_])")


def escaped(text: str) -> str:
    """Returns `text` on one line, with a backslash before each character that could be markup."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return _MARKUP.sub(r"\\\g<0>", printable)


def is_safe_as_code(text: str) -> bool:
    """Returns whether `text` can be inline code, which a backtick or a line break would end."""
    return text.isprintable() and not re.search(r"[`<]|\]\(", text)


def quoted(text: str) -> str:
    """Returns a name as inline code or, if that is not safe, escaped and in quotes."""
    return f"`{text}`" if text and is_safe_as_code(text) else f'"{escaped(text)}"'
