"""Which pairs go into each batch."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from kmatch.data.packing import EXACT, Batch, Framing, Sizing, Texts, pack_pairs
from kmatch.data.tokens import Tokens

# A scoring batch has about this many tokens, counted as if every pair were as long as its longest.
SCORING_TOKENS = 4096


def _round_up(size: int, steps_per_doubling: int, smallest: int) -> int:
    step = 2 ** (int(max(size, smallest)).bit_length() - 1) // steps_per_doubling
    return math.ceil(max(size, smallest) / step) * step


# XLA compiles the step again for each new combination of sizes.
FEW_SIZES = Sizing(
    tokens=lambda needed: _round_up(needed, 4, 64),
    width=lambda needed: _round_up(needed, 1, 32),
    cells=lambda needed: _round_up(needed, 1, 256),
)


def recurring_sizes(xp: Any) -> Sizing:
    """A little filler makes sizes recur, and the CPU's kernels are generated once for each size."""

    def round_up(needed: Any) -> Any:
        step = xp.where(needed < 1024, 4, 256)
        return (needed + step - 1) // step * step

    return Sizing(tokens=round_up, cells=round_up)


def pack_rows(tokens: Tokens, rows: np.ndarray, framing: Framing, sizing: Sizing = EXACT) -> Batch:
    a, b = (
        Texts(token_ids.padded(rows), word_ids.padded(rows), token_ids.lengths(rows))
        for token_ids, word_ids in (
            (tokens.token_ids_a, tokens.word_ids_a),
            (tokens.token_ids_b, tokens.word_ids_b),
        )
    )
    return pack_pairs(np, a, b, framing, sizing)


def epoch_steps(pairs: int, batch_size: int) -> int:
    return math.ceil(pairs / batch_size)


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingBatches:
    """An endless series of batches, of which batch n depends on the seed and n alone."""

    tokens: Tokens
    labels: np.ndarray
    rows: np.ndarray  # The pairs to train on.
    framing: Framing
    batch_size: int
    seed: tuple[int, ...]
    few_sizes: bool = False

    @property
    def steps_per_epoch(self) -> int:
        return epoch_steps(len(self.rows), self.batch_size)

    def rows_of(self, step: int) -> np.ndarray:
        epoch, index = divmod(step, self.steps_per_epoch)
        # An epoch is cut evenly, so that it never ends on a tiny, noisy batch.
        start, end = (n * len(self.rows) // self.steps_per_epoch for n in (index, index + 1))
        return self.rows[_permutation(len(self.rows), (*self.seed, epoch))[start:end]]

    def __getitem__(self, step: int) -> tuple[Batch, np.ndarray, np.ndarray]:
        """The packed pairs, their labels and their weights."""
        rows = self.rows_of(step)
        real = len(rows)
        if self.few_sizes:
            rows = np.resize(rows, min(self.batch_size, len(self.rows)))
        sizing = FEW_SIZES if self.few_sizes else recurring_sizes(np)
        batch = pack_rows(self.tokens, rows, self.framing, sizing)
        weights = np.arange(len(rows)) < real
        return batch, self.labels[rows].astype("float32"), weights.astype("float32")


@functools.lru_cache(maxsize=4)
def _permutation(size: int, seed: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(seed).permutation(size)


def scoring_rows(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Every row once, in batches of like length, so that a long text slows few others."""
    longest_first = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(lengths):
        end = start + 1 + SCORING_TOKENS // (1 + lengths[longest_first[start]])
        yield longest_first[start:end]
        start = end
