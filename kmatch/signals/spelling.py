"""Turns strings into the arrays of code points that the signals are computed from.

`kmatch.tokenization.graph_spelling` does the same with TensorFlow's ops, and a test holds the two
equal. The patterns keep to what both regular expression engines understand.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from kmatch.data.packing import Array
from kmatch.indexes import bm25

MOST_BYTES = 4096  # The signals read no more of a text.
WORD_WIDTH = 16  # Longer words are told apart by this many characters.
# Dropping these makes "SR-1200/B" and "sr1200b" one word.
INSIDE_CODES = r"[-./'’_]"
SPACES = r"[\t-\r ]+"
AMOUNT = r"[$€£¥]?([0-9]{1,9})[.,]([0-9]{1,2})[.,;]?"  # A decimal number, such as a price.

_INSIDE_CODES, _SPACES, _AMOUNT = map(regex.compile, (INSIDE_CODES, SPACES, AMOUNT))


class Spelling(NamedTuple):
    """Case-folded texts as `int32` code points. Zeros pad each axis but the first, at its end."""

    characters: Array  # [texts, length]: the words end to end, then at least `WORD_WIDTH` zeros
    words: Array  # [texts, words, WORD_WIDTH]: there are at least two empty words at the end
    amounts: Array  # float32 [texts]: the largest decimal number, or 0 if there is none


def spell(texts: Sequence[str]) -> Spelling:
    """Returns the spelling of each text."""
    starts = list(map(readable_start, texts))
    split = [bm25.words(_INSIDE_CODES.sub("", start)) for start in starts]
    joined = list(map("".join, split))
    length, count = (max(map(len, each), default=0) for each in (joined, split))
    # NumPy stores strings of a fixed width as their code points, padded with zeros.
    characters = np.array(joined, f"U{length + WORD_WIDTH}")
    words = np.zeros((len(texts), count + 2), f"U{WORD_WIDTH}")
    for row, own in zip(words, split, strict=True):
        row[: len(own)] = own
    amounts = np.array(list(map(_largest_amount, starts)), np.float32)
    return Spelling(characters[:, None].view(np.int32), words[..., None].view(np.int32), amounts)


def readable_start(text: str) -> str:
    """Returns the part of a text that the signals read."""
    return text.strip().encode(errors="ignore")[:MOST_BYTES].decode(errors="ignore")


def _largest_amount(text: str) -> float:
    found = filter(None, map(_AMOUNT.fullmatch, _SPACES.split(text)))
    return max((float(match.expand(r"\1.\2")) for match in found), default=0.0)
