"""This module holds the rules that the graph's tokenizer and the portable one share.

The patterns are written for TensorFlow's regular expressions.
"""

import re
from collections.abc import Sequence

LONGEST_WORDPIECE_WORD = 100  # BERT treats a word of more characters as unknown.
# Texts are cut to this many bytes a token before any other work. Real text needs under 20.
_BYTES_PER_TOKEN = 64

# These are character classes.
BERT_IGNORED = r"[\x00-\x08\x0B\x0C\x0E-\x1F\x7F-\x9F\p{Cf}\p{Co}\x{FFFD}]"
BERT_PUNCTUATION = r"!-/:-@\[-`{-~\p{P}"
BERT_CHINESE = (
    r"\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}"
    r"\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}"
)
SPACE = r"\t-\r\x{85}\p{Z}"  # In TensorFlow's patterns, \s matches only ASCII.

# The `words` kind splits at the first of these, and makes a word of each match of the second.
BETWEEN_WORDS = r"[\p{P}\p{Z}\p{Cc}\p{Cf}]"
LONE_SYMBOL = r"[\p{S}\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\pM*"
# These say which tokens share a word id: a piece of SentencePiece that is a word by itself, and a
# word as BERT would split it, with the space before it.
LONE_PIECE = rf"▁?[{BERT_PUNCTUATION}\p{{Han}}].*"
_ALONE = BERT_PUNCTUATION + BERT_CHINESE
SPACED_WORD = f" ?[{_ALONE}]| ?[^{_ALONE}{SPACE}]+|[{SPACE}]"

_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
# A vocabulary spells each byte as a printable character. This lists them by byte.
ALPHABET = [chr(256 + _UNPRINTABLE.index(b) if b in _UNPRINTABLE else b) for b in range(256)]

ADDED = b"\xfe"  # This marks an added token. It is not UTF-8, so no text holds it.

_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _ENDING = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_O200K_WORDS = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_ENDING}|{_LEAD}{_UPPER}+{_LOWER}*{_ENDING}|\p{{N}}{{1,3}}"
)
# This is how a `tokenizer.json` states the pattern of OpenAI's o200k, which granite uses.
O200K = _O200K_WORDS + r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# Each way to split a text has two patterns. The first matches a space that can start a word, and
# the second matches a word.
WORD_PATTERNS = {
    "gpt2": (
        f"[{SPACE}]",
        rf"'(?:s|t|re|ve|m|ll|d)| ?\pL+| ?\pN+| ?[^{SPACE}\pL\pN]+|[{SPACE}]+",
    ),
    "o200k": (
        r"[\t\v\f\x{85}\p{Z}]",
        rf"{_O200K_WORDS}| ?[^{SPACE}\pL\pN]+[\r\n/]*|[{SPACE}]*[\r\n]+|[{SPACE}]+",
    ),
}


def byte_limit(max_length: int) -> int:
    return _BYTES_PER_TOKEN * max(max_length, 64)


def prompt_starts(prompts: Sequence[str]) -> list[bytes]:
    """Returns how a text with a prompt starts. Case and the space after a colon do not count."""
    return [re.sub(r": $", ":", each).encode().lower() for each in prompts if each]


def in_alphabet(word: bytes) -> str:
    return "".join(ALPHABET[octet] for octet in word)


def added_token_name(token: str) -> str:
    """Returns the name of an added token in the model. No word of a text can have that name."""
    return in_alphabet(ADDED + token.encode())
