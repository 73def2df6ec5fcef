"""Decides which pairs go into each batch, for training and for scoring."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kmatch.data.buckets import (
    FEW_SIZES,
    Sizes,
    exactly,
    needed_sizes,
    recurring_sizes,
    rounded,
    sequence_lengths,
)
from kmatch.data.packing import EXACT, Batch, Framing, Sizing, Texts, pack_pairs
from kmatch.data.shuffling import Shuffled
from kmatch.data.tokens import Tokens

# A scoring batch has about this many tokens, counted as if every pair were as long as its longest.
SCORING_TOKENS = 4096
PARTS = "parts"
_SAMPLED_STEPS = 64
_ROOM = 1.1  # A factor on the most tokens that a sampled step has.

Step = tuple[Batch, dict[str, np.ndarray], np.ndarray]  # Packed pairs, their targets and weights.


def pack_rows(tokens: Tokens, rows: np.ndarray, framing: Framing, sizing: Sizing = EXACT) -> Batch:
    a, b = (
        Texts(token_ids.padded(rows), word_ids.padded(rows), token_ids.lengths(rows))
        for token_ids, word_ids in (
            (tokens.token_ids_a, tokens.word_ids_a),
            (tokens.token_ids_b, tokens.word_ids_b),
        )
    )
    return pack_pairs(np, a, b, framing, sizing)


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingBatches:
    """Yields an endless series of batches, of which batch n depends on the seed and n alone.

    A batch in several `parts` is cut by pair, in order, and each part is packed alone, to the same
    sizes. Its inputs are then `{"parts": packed}`, and every array has a new first axis, along
    `own_parts`. Filler pairs, of weight 0, repeat real ones.
    """

    tokens: Tokens
    targets: Mapping[str, np.ndarray]  # `labels`, and whatever else the loss needs of each pair.
    order: Shuffled
    framing: Framing
    seed: tuple[int, ...]
    few_sizes: bool = False
    parts: int = 1
    own_parts: Sequence[int] | None = None  # Those that this worker packs. By default, all.

    def rows_of(self, step: int) -> np.ndarray:
        epoch, index = divmod(step, self.order.steps)
        return self.order.rows_of(index, (*self.seed, epoch))

    def __getitem__(self, step: int) -> Step:
        return self.of_rows([self.rows_of(step)])[0]

    def of_rows(self, batches: Sequence[np.ndarray]) -> list[Step]:
        """Packs the batches of one step. With `few_sizes`, all get the same sizes."""
        return [
            self._pack(rows, self._sizing(batches if self.few_sizes else [rows]))
            for rows in batches
        ]

    def _pack(self, rows: np.ndarray, sizing: Sizing) -> Step:
        cut = self._cut(rows)
        weights = (np.arange(cut.size) < len(rows)).astype("float32").reshape(cut.shape)
        own = 0 if self.parts == 1 else list(self.own_parts or range(self.parts))
        targets = {name: _in_32_bits(values[cut[own]]) for name, values in self.targets.items()}
        if self.parts == 1:
            return pack_rows(self.tokens, cut[0], self.framing, sizing), targets, weights[0]
        packed = [pack_rows(self.tokens, part, self.framing, sizing) for part in cut[own]]
        return {PARTS: _stacked(packed)}, targets, weights[own]

    def _cut(self, rows: np.ndarray) -> np.ndarray:
        """Returns a batch's rows cut into equal parts, `[parts, pairs]`."""
        pairs = max(
            len(rows), min(self.order.batch_size, self.order.pairs) if self.few_sizes else 0
        )
        return np.resize(rows, (self.parts, math.ceil(pairs / self.parts)))

    def _sizing(self, batches: Sequence[np.ndarray]) -> Sizing:
        if not self.few_sizes and self.parts == 1:
            return recurring_sizes(np)
        needed = np.max([self._needed(rows) for rows in batches], axis=0)
        if not self.few_sizes:
            return exactly(rounded(needed, recurring_sizes(np)))
        usual, large = self._common_sizes
        fits = np.all(needed <= usual)
        return exactly(usual if fits else rounded(np.maximum(needed, large), FEW_SIZES))

    def _needed(self, rows: np.ndarray) -> Sizes:
        return needed_sizes(self.tokens, self._cut(rows), self.framing)

    @functools.cached_property
    def _common_sizes(self) -> list[Sizes]:
        """Returns a set of sizes that holds most batches, and one that holds nearly all.

        The second has room to spare, since compiling for a third costs more than the padding.
        """
        needed = [self._needed(self.rows_of(step)) for step in range(_SAMPLED_STEPS)]
        usual, large = np.quantile(needed, [0.9, 1], axis=0)
        longest = needed_sizes(self.tokens, self.order.rows[:, None], self.framing)
        widths = np.minimum(longest[2:], 2 * large[2:])  # A rare giant gets sizes of its own.
        roomy = np.concatenate([_ROOM * large[:2], widths])
        return [rounded(sizes, FEW_SIZES) for sizes in (usual, roomy)]


def _in_32_bits(values: np.ndarray) -> np.ndarray:
    return values.astype("float32" if values.dtype.kind == "f" else "int32")


def _stacked(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _stacked([part[name] for part in parts]) for name in parts[0]}
    if isinstance(parts[0], tuple):
        return tuple(map(np.stack, zip(*parts, strict=True)))
    return np.stack(parts)


def scoring_rows(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Yields every row once, in batches of similar length, so that little is padding."""
    longest_first = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(lengths):
        end = start + 1 + SCORING_TOKENS // (1 + lengths[longest_first[start]])
        yield longest_first[start:end]
        start = end


def scoring_batches(
    tokens: Tokens, rows: np.ndarray, framing: Framing, few_sizes: bool = False
) -> Iterator[tuple[np.ndarray, Batch]]:
    """Yields indices into `rows` with a batch of those pairs, which may end in filler.

    With `few_sizes`, pairs are grouped by length, rounded up to a power of two, so that XLA
    compiles few shapes.
    """
    if not few_sizes:
        lengths = tokens.token_ids_a.lengths(rows) + tokens.token_ids_b.lengths(rows)
        for places in scoring_rows(lengths):
            yield places, pack_rows(tokens, rows[places], framing, recurring_sizes(np))
        return
    sides = sequence_lengths(tokens, rows, framing)
    bounds = 2 ** np.ceil(np.log2(np.maximum(sides.sum(axis=0), 64))).astype(int)
    for bound in np.unique(bounds):
        count, width = max(SCORING_TOKENS // bound, 1), min(bound, framing.max_length)
        sequences = count * (2 if framing.both_orders else 1)
        sizing = exactly(np.array([sequences * bound, sequences * bound**2 // 4, width]))
        alike = np.flatnonzero(bounds == bound)
        for places in np.split(alike, range(count, len(alike), count)):
            yield places, pack_rows(tokens, np.resize(rows[places], count), framing, sizing)
