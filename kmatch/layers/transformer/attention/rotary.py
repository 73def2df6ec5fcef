"""This module holds ModernBERT's attention: rotary positions, and windows in most blocks.

Its texts can be long, so scoring never holds the scores of all pairs of tokens at once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from kmatch import backend
from kmatch.data.packing import Batch
from kmatch.layers.layout import Tensor, is_lone_sequence
from kmatch.layers.transformer.attention.plain import Attention, Function, Positions, attend

_TILE = 64  # The queries of a long sequence attend in tiles of this many.
_MOST_SCORES = 1 << 18  # Global attention takes larger tiles, up to about this many scores a head.


class RotaryPositions(Positions):
    """Rotates queries and keys by their positions (Su et al. 2021).

    Args:
        *args: The arguments of `Positions`.
        blocks: For each block, the `base` of its frequencies and its `reach`, which is how far a
            token sees to each side. With a reach of 0 it sees the whole sequence.
        **kwargs: The arguments of `keras.layers.Layer`.
    """

    is_embedded = False

    def __init__(self, *args: Any, blocks: Sequence[dict[str, Any]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.bases = tuple(block["base"] for block in blocks)
        self.reaches = tuple(block["reach"] for block in blocks)

    def for_blocks(self, batch: Batch, count: int, training: bool) -> list[Attention]:
        kinds = list(zip(self.bases, self.reaches, strict=True))
        by_kind: dict[tuple[float, int], Attention] = {}
        # Training keeps all the scores for the gradient, and ONNX Runtime has tiles of its own.
        needs_tiles = not (training or is_lone_sequence(batch))
        for base, reach in dict.fromkeys(kinds):
            if reach:
                by_kind[base, reach] = _Windowed(batch, self, base, reach)
            else:
                by_kind[base, reach] = (_Tiled if needs_tiles else _Rotary)(batch, self, base)
        return [by_kind[kind] for kind in kinds]


class _Rotary(Attention):
    def __init__(self, batch: Batch, positions: Positions, base: float) -> None:
        super().__init__(batch, positions)
        exponents = np.arange(0, self.head_dim, 2, dtype="float32") / self.head_dim
        angles = ops.cast(batch["positions"], "float32")[:, None] * (1 / base**exponents)
        cosines, sines = ops.cos(angles), ops.sin(angles)
        # Both are [tokens, dim]. The queries and the keys each take half of the scores' scale.
        self.cosines, self.sines = (
            ops.cast(
                ops.tile(ops.hstack(halves) * self.head_dim**-0.25, (1, positions.num_heads)),
                self.dtype,
            )
            for halves in ([cosines, cosines], [-sines, sines])
        )

    def prepare(self, queries: Tensor, keys: Tensor, values: Tensor) -> Sequence[Tensor]:
        return self._rotated(queries), self._rotated(keys), values

    def _rotated(self, part: Tensor) -> Tensor:
        """Turns each value in the first half of a head together with its twin in the second."""
        swapped = ops.flip(ops.reshape(part, (-1, 2, self.head_dim // 2)), axis=1)
        dim = part.shape[1]  # A narrowed block has fewer heads.
        return part * self.cosines[:, :dim] + ops.reshape(swapped, (-1, dim)) * self.sines[:, :dim]


class _Tiled(_Rotary):
    """Attends to the whole sequence, for one tile of queries after another."""

    def attend_all(
        self, side: int, parts: Sequence[Tensor], inputs: Sequence[Tensor], dropout: Function
    ) -> Tensor:
        grid, (_, keys, values, bias) = self.grids[side], inputs
        count, width = ops.shape(grid)
        tiles = _divided_up(width, _TILE * _divided_up(_MOST_SCORES, _TILE * count * width))
        places = _places(tiles, _divided_up(width, tiles))
        by_tile = ops.swapaxes(_tokens_at(grid, places), 0, 1)  # [tiles, sequences, queries]

        def attend_tile(_: Tensor, tile: Tensor) -> Tensor:
            return attend(self.heads(parts[0], tile), keys, values, bias, dropout)

        start = ops.zeros_like(ops.take(parts[0], by_tile[0], axis=0))
        return _joined(ops.swapaxes(backend.scan(attend_tile, start, by_tile), 0, 1), grid)


class _Windowed(_Rotary):
    """Treats each tile of queries, with the keys within its reach, as a sequence of its own."""

    def __init__(self, batch: Batch, positions: Positions, base: float, reach: int) -> None:
        super().__init__(batch, positions, base)
        self.reach = reach
        self.windows = list(map(self._windows, self.grids))

    def _windows(self, grid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the windows' grid of queries, their grid of keys, and the bias between them."""
        width = ops.shape(grid)[1]
        # A short sequence is one tile with no margin. Arithmetic decides that, as a traced graph
        # does not know the width: `is_long` is 1 if the width is past a window's, and else 0.
        is_long = 1 - _divided_up((_TILE + 2 * self.reach) // width, _TILE + 2 * self.reach)
        size, margin = width + is_long * (_TILE - width), is_long * self.reach
        queries = _places(_divided_up(width, size), size)
        keys = queries[:, :1] + ops.arange(-margin, size + margin, dtype="int32")
        is_near = ops.abs(queries[0][:, None] - keys[0]) <= self.reach
        queries = ops.reshape(_tokens_at(grid, queries), (-1, size))
        keys = ops.reshape(_tokens_at(grid, keys), (-1, size + 2 * margin))
        return queries, keys, self.as_bias((keys >= 0)[:, None, None] & is_near)

    def bias(self, side: int, queries: Tensor, keys: Tensor, project: Function) -> Tensor:
        """Returns the bias of the first token, since the other tokens use their windows'."""
        places = ops.arange(ops.shape(self.grids[side])[1], dtype="int32")
        return self.biases[side] + self.as_bias(places <= self.reach)

    def attend_all(
        self, side: int, parts: Sequence[Tensor], inputs: Sequence[Tensor], dropout: Function
    ) -> Tensor:
        query_grid, key_grid, bias = self.windows[side]
        queries, keys, values = map(self.heads, parts, (query_grid, key_grid, key_grid))
        return _joined(attend(queries, keys, values, bias, dropout), self.grids[side])


def _divided_up(number: Tensor, divisor: Tensor) -> Tensor:
    return (number + divisor - 1) // divisor


def _places(tiles: Tensor, size: Tensor) -> Tensor:
    return ops.reshape(ops.arange(0, tiles * size, dtype="int32"), (tiles, size))


def _tokens_at(grid: Tensor, places: Tensor) -> Tensor:
    """Returns `[sequences, *places.shape]`, with -1 for a place that is outside the grid."""
    inside = ops.clip(places, 0, ops.shape(grid)[1] - 1)
    return ops.where(ops.equal(places, inside), ops.take(grid, inside, axis=1), -1)


def _joined(tiles: Tensor, grid: Tensor) -> Tensor:
    """Lays each sequence's tiles end to end, as `[sequences, width, dim]`."""
    count, width = ops.shape(grid)
    return ops.reshape(tiles, (count, -1, tiles.shape[-1]))[:, :width]
