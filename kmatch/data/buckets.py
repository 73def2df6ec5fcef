"""Chooses the sizes that batches are padded to, so that compiled code meets few shapes."""

import itertools
import math
from typing import Any

import numpy as np

from kmatch.data.packing import Framing, Sizing
from kmatch.data.tokens import Tokens

Sizes = np.ndarray  # The tokens, the crossed cells, then each grid's width.


def _round_up(size: int, steps_per_doubling: int, smallest: int) -> int:
    step = 2 ** (int(max(size, smallest)).bit_length() - 1) // steps_per_doubling
    return math.ceil(max(size, smallest) / step) * step


# XLA compiles the step again for each new combination of sizes.
FEW_SIZES = Sizing(
    tokens=lambda needed: _round_up(needed, 4, 64),
    width=lambda needed: _round_up(needed, 1, 32),
    crossings=lambda needed: _round_up(needed, 1, 256),
)


def recurring_sizes(xp: Any) -> Sizing:
    """Rounds sizes up a little so that they recur, as CPU kernels are generated for each size."""

    def round_up(needed: Any) -> Any:
        step = xp.where(needed < 256, 4, xp.where(needed < 2048, 64, 256))
        return (needed + step - 1) // step * step

    return Sizing(tokens=round_up, crossings=round_up)


def sequence_lengths(tokens: Tokens, rows: np.ndarray, framing: Framing) -> np.ndarray:
    """Returns the lengths after truncation and special tokens, `[grids, *rows.shape]`."""
    lengths = np.stack([tokens.token_ids_a.lengths(rows), tokens.token_ids_b.lengths(rows)])
    if framing.joined:
        lengths = lengths.sum(axis=0, keepdims=True)
    return np.minimum(lengths + framing.specials, framing.max_length)


def needed_sizes(tokens: Tokens, parts: np.ndarray, framing: Framing) -> Sizes:
    """Returns the smallest sizes that hold any one row of `parts`, which is `[parts, pairs]`."""
    lengths = sequence_lengths(tokens, parts, framing)
    cells = lengths.prod(axis=0).sum(axis=1).max() if framing.crossed else 0
    count, widths = lengths.sum(axis=(0, 2)).max(), lengths.max(axis=(1, 2))
    if framing.both_orders:
        count, cells, widths = 2 * count, 2 * cells, np.full_like(widths, widths.max())
    return np.maximum([count, cells, *widths], 1)


def rounded(sizes: Sizes, sizing: Sizing) -> Sizes:
    tokens, cells, *widths = map(int, sizes)
    return np.array([sizing.tokens(tokens), sizing.crossings(cells), *map(sizing.width, widths)])


def exactly(sizes: Sizes) -> Sizing:
    tokens, cells, *widths = map(int, sizes)
    width = itertools.cycle(widths)
    return Sizing(lambda _: tokens, lambda _: next(width), lambda _: cells)
