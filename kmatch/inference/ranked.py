"""A candidate in a ranking."""

from typing import NamedTuple


class Ranked(NamedTuple):
    position: int  # Among the candidates as they were given, from 0.
    text: str
    score: float
