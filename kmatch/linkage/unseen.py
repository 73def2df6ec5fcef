"""Comparing the parts of two texts that a model cannot see: unknown tokens, and text past its cut.

A model gives two texts that differ only there the score of identical texts. So a pair that it
matches is a duplicate only if those parts agree too.
"""

import functools

import numpy as np

from kmatch.inference.model import Model
from kmatch.inference.readability import tokenize
from kmatch.linkage.near_copies import Spelling, split_sentences, unseen_edits
from kmatch.progress import steps

_PAIRS_PER_STEP = 4096
_MOST_SPECIAL_TOKENS = 4  # They take room from the text. RoBERTa frames a pair with four.


def unseen_parts_agree(
    model: Model, threshold: float, texts: list[str], pairs: np.ndarray
) -> np.ndarray:
    """Returns whether what `model` cannot see agrees, for `[pairs, 2]` positions of texts."""
    used, places = np.unique(pairs, return_inverse=True)
    unseen = _UnseenText(model, [texts[at] for at in used.tolist()])
    return unseen.agrees(places.reshape(pairs.shape), threshold)


class _UnseenText:
    """Records each text's unknown words and length, to check the pairs that `model` matches."""

    def __init__(self, model: Model, texts: list[str]) -> None:
        self._model, self._texts = model, texts
        self.lengths = np.zeros(len(texts), np.int64)  # They count tokens.
        self._truncated = np.zeros(len(texts), bool)
        # Texts with the same unknown words get the same number, and those with none get 0.
        self._unknown, numbers = np.zeros(len(texts), np.int64), {b"": 0}
        for at, tokens in enumerate(tokenize(model, texts)):
            self.lengths[at], self._truncated[at] = len(tokens.token_ids), tokens.truncated
            unknown = tokens.word_ids[tokens.token_ids == model.metadata["unknown_id"]]
            self._unknown[at] = numbers.setdefault(unknown.tobytes(), len(numbers))
        self._spelling = functools.lru_cache(1024)(self._spell)

    def agrees(self, pairs: np.ndarray, threshold: float) -> np.ndarray:
        """Returns whether the unseen parts agree, for each of `[pairs, 2]` positions of texts.

        A sentence that was edited past the cut is scored alone, and must reach `threshold`.
        """
        unknown_a, unknown_b = self._unknown[pairs].T
        # A model does see a difference between an unknown token and none.
        agree = (unknown_a == unknown_b) | (unknown_a == 0) | (unknown_b == 0)
        seen = self._tokens_seen(pairs)
        cut = np.flatnonzero(agree & np.isfinite(seen).any(axis=1))
        cut = cut[np.argsort(pairs[cut, 0])]  # This keeps a text's spelling in the cache.
        for step in steps(len(cut), _PAIRS_PER_STEP, "Comparing long texts"):
            edits, owners = [], []
            for at in cut[step]:
                a, b = map(self._spelling, pairs[at].tolist())
                if (found := unseen_edits(a, b, *seen[at])) is None:
                    agree[at] = False
                else:
                    edits += found
                    owners += [at] * len(found)
            if edits:
                agree[np.array(owners)[self._model.score(edits) < threshold]] = False
        return agree

    def _tokens_seen(self, pairs: np.ndarray) -> np.ndarray:
        """Returns `[pairs, 2]`: how many tokens of each text are read, or infinity if all."""
        # An export does not state its limit, but its tokenizer shows it.
        [longest] = tokenize(self._model, ["a " * 100_000])
        limit, lengths = len(longest.token_ids) - _MOST_SPECIAL_TOKENS, self.lengths[pairs]
        room = np.full_like(lengths, limit)
        if self._model.is_cross_encoder:  # Its two texts share the limit.
            room = np.maximum(limit // 2, limit - lengths[:, ::-1])
        is_cut = self._truncated[pairs] | (lengths > room)
        return np.where(is_cut, np.minimum(lengths, room), np.inf)

    def _spell(self, position: int) -> Spelling:
        sentences = split_sentences(self._texts[position])
        return Spelling(
            sentences, [len(tokens.token_ids) for tokens in tokenize(self._model, sentences)]
        )
