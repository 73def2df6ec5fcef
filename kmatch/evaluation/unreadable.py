"""The rule that unknown tokens never count as agreement, for `evaluate` and for serving alike.

A WordPiece or SentencePiece model gives one id to all that it does not know, so different texts
can look the same to it. Word ids, which are hashes, still tell them apart.
"""

import dataclasses
from types import ModuleType
from typing import Self

from kmatch.data.packing import Array, Texts
from kmatch.tasks import Classification, Regression, Task
from kmatch.tokenization.vocabulary import SIDES, Vocabulary

# These levels say how many of a text's tokens are unknown: none, at least one, more than one and
# over a quarter, or over half.
NONE, SOME, MANY, MOST = range(4)
SUMMARY_SIZE = 3  # The rule keeps this many numbers of a text.
HASH_BITS = 24  # Float32 holds integers of this size exactly.
_NO_MATCH_LOGIT = -20.0  # Trained models stay above about -12.


@dataclasses.dataclass(frozen=True)
class UnreadableRule:
    """Gives a score that means "no match" to two texts whose unknown words differ, if

    - most tokens of either text are unknown, and the texts are not identical; or
    - many tokens of both texts are unknown; or
    - both have unknown tokens, and all their other tokens are the same.

    Every other pair keeps its logits. `xp` is NumPy or `keras.ops`.
    """

    unknown_id: int  # It is -1 for the words tokenizer, which gives unknown words different ids.
    task: Task
    prompt_lengths: tuple[int, int] = (0, 0)  # The tokens of a side's prompt do not count.

    @classmethod
    def of(cls, vocabulary: Vocabulary, task: Task) -> Self:
        unknown_id = -1 if vocabulary.kind == "words" else vocabulary.unknown_id
        return cls(unknown_id, task, vocabulary.prompt_lengths)

    def summarize(self, xp: ModuleType, texts: Texts, side: str = "a") -> Array:
        """Returns `int[texts, 3]`, all that the rule needs of each text.

        The columns are how much of it is unknown, a hash of its known tokens, and a hash of its
        unknown words (or of all its words, if most are unknown).
        """
        if skipped := self.prompt_lengths[SIDES.index(side)]:
            texts = Texts(
                texts.token_ids[:, skipped:], texts.word_ids[:, skipped:], texts.lengths - skipped
            )
        is_real = xp.cumsum(xp.ones_like(texts.token_ids), axis=1) <= texts.lengths[:, None]
        is_unknown = is_real & (texts.token_ids == self.unknown_id)
        count = xp.sum(xp.where(is_unknown, 1, 0), axis=1)
        amount = xp.where((count > 1) & (4 * count > texts.lengths), MANY, xp.minimum(count, SOME))
        amount = xp.where(2 * count > texts.lengths, MOST, amount)
        known = _hash(xp, texts.token_ids, is_real & ~is_unknown)
        unknown = _hash(xp, texts.word_ids, is_unknown | (is_real & (amount == MOST)[:, None]))
        return xp.stack([amount, known, unknown], axis=1)

    def apply(self, xp: ModuleType, logits: Array, a: Array, b: Array) -> Array:
        """Lowers the `[pairs, num_outputs]` logits where the summaries `a` and `b` call for it."""
        less, more = xp.minimum(a[:, 0], b[:, 0]), xp.maximum(a[:, 0], b[:, 0])
        look_alike = (less >= SOME) & (a[:, 1] == b[:, 1])
        is_blind = (a[:, 2] != b[:, 2]) & ((more == MOST) | (less >= MANY) | look_alike)
        return xp.where(is_blind[:, None], self._lowered(xp, logits), logits)

    def _lowered(self, xp: ModuleType, logits: Array) -> Array:
        """Returns logits that mean "no match" once the task has calibrated them."""
        task = self.task
        if isinstance(task, Regression):
            return xp.minimum(logits, -task.intercept / task.slope)  # This is the lowest label.
        if not isinstance(task, Classification):
            return xp.minimum(logits, _NO_MATCH_LOGIT)
        offsets = xp.array(task.offsets or (0.0,), dtype="float32")
        if task.num_outputs == 1:
            return xp.minimum(logits, _NO_MATCH_LOGIT - offsets)
        # With no positive label, no class means a match, and nothing changes.
        is_positive = xp.array([name == task.positive_label for name in task.classes])
        lowest = xp.min(logits + offsets, axis=1, keepdims=True)
        return xp.where(is_positive, lowest + _NO_MATCH_LOGIT - offsets, logits)


def _hash(xp: ModuleType, ids: Array, is_counted: Array) -> Array:
    """Hashes each row's counted ids, in their order. The products are meant to overflow."""
    places = xp.cumsum(xp.where(is_counted, 1, 0), axis=1)
    mixed = ids * 1_540_483_477 + places * 668_265_263
    mixed = mixed * (mixed // 4096) // 256
    return xp.sum(xp.where(is_counted, mixed, 0), axis=1) % 2**HASH_BITS
