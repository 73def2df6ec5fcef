"""Scores an FAQ's answer from all its questions, which beats scoring the nearest one alone."""

import re
from collections.abc import Mapping

import numpy as np

from kmatch.indexes.vectors import unit_vectors
from kmatch.inference.model import Model
from kmatch.inference.readability import can_read

# These three were chosen on CLINC150's dev queries and on a COVID FAQ.
_ANSWER_WEIGHT = 0.5  # In an answer's mean, its own text counts as this much of a question.
_OWN_SHARE = 0.2  # An entry's share in its vector. Its answer's mean has the rest.
# An entry scores at most this much below its own cosine, even if its answer, such as "Yes.",
# also belongs to unrelated questions.
MOST_DILUTION = 0.2

_OPENING = re.compile(r".{1,300}(?=\s|$)|.{1,300}", re.DOTALL)


class Pool:
    """Holds two `[entries, dim]` arrays: each entry's `own` unit vector, and its `pooled` one.

    Args:
        model: A bi-encoder that scores by the cosine.
        vectors: The unit vector of each of `questions` and of each of `gists` but blank ones.
        questions: The entries' texts.
        groups: The number of each entry's answer.
        gists: The `gist` of each entry's answer.
    """

    def __init__(
        self,
        model: Model,
        vectors: Mapping[str, np.ndarray],
        questions: list[str],
        groups: np.ndarray,
        gists: list[str],
    ) -> None:
        self.model, self.own = model, np.array([vectors[text] for text in questions])
        _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
        sums = np.zeros((len(firsts), self.own.shape[1]), np.float32)
        np.add.at(sums, groups, self.own)
        for group, first in enumerate(firsts):
            if gists[first]:
                sums[group] += _ANSWER_WEIGHT * vectors[gists[first]]
        self.pooled = _OWN_SHARE * self.own + (1 - _OWN_SHARE) * unit_vectors(sums)[groups]

    def scores(self, queries: list[str]) -> np.ndarray:
        """Returns `float32[queries, entries]`. A query that the model cannot read scores 0."""
        vectors = unit_vectors(self.model.embed(queries)) * can_read(self.model, queries)[:, None]
        return np.maximum(vectors @ self.pooled.T, vectors @ self.own.T - MOST_DILUTION)


def gist(answer: str) -> str:
    """Returns the opening of an answer, or the words of a name such as `reset_password`.

    The result is blank for an id or a link, which says nothing of the questions.
    """
    if len(answer.split()) == 1 and answer.isascii():
        is_name = re.fullmatch(r"[A-Za-z_.-]{2,}", answer)
        return re.sub(r"[_.-]+|(?<=[a-z])(?=[A-Z])", " ", answer).strip() if is_name else ""
    return opening[0] if (opening := _OPENING.match(answer)) else ""
