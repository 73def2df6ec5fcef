"""This module holds DeBERTa's disentangled attention (He et al. 2021)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from kmatch.data.packing import Batch
from kmatch.layers.layout import Tensor
from kmatch.layers.transformer.attention.plain import Attention, Function, Positions
from kmatch.layers.transformer.norm import LayerNorm


class DisentangledPositions(Positions):
    """Embeds the offset between two tokens, which each block compares with both of them.

    Args:
        *args: The arguments of `Positions`.
        buckets: The number of embeddings in each direction. Half are for one offset each.
        farthest: The offset that reaches the last embedding.
        **kwargs: The arguments of `keras.layers.Layer`.
    """

    is_embedded = False

    def __init__(self, *args: Any, buckets: int, farthest: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.buckets, self.farthest = buckets, farthest
        dtype = self.dtype_policy
        self.norm = LayerNorm(self.epsilon, True, dtype=dtype, name="norm")

    def build(self, input_shape: Any = None) -> None:
        self.embeddings = self.add_weight((2 * self.buckets, self.hidden_dim), name="embeddings")
        self.norm.build((None, self.hidden_dim))

    def for_blocks(self, batch: Batch, count: int, training: bool) -> list[Attention]:
        most = self.max_positions
        rows = self._rows(np.arange(-most, most + 1))

        def rows_within(width: Tensor) -> Tensor:
            offsets = ops.arange(-width, width + 1, dtype="int32")
            return ops.take(rows, ops.clip(offsets, -most, most) + most)

        by_grid = [rows_within(ops.shape(grid)[1]) for grid in batch["grids"]]
        return [_Disentangled(batch, self, by_grid)] * count

    def _rows(self, offsets: np.ndarray) -> np.ndarray:
        """Returns each offset's row of the table. Far offsets share rows, on a log scale."""
        exact, distances = self.buckets // 2, np.abs(offsets)
        far = np.log(np.maximum(distances, exact) / exact) / np.log((self.farthest - 1) / exact)
        shared = np.sign(offsets) * (exact + np.ceil(far * (exact - 1)))
        rows = np.where(distances <= exact, offsets, shared) + self.buckets
        return np.clip(rows, 0, 2 * self.buckets - 1).astype("int32")


class _Disentangled(Attention):
    """`rows` has, for each grid, the table's rows for the offsets from -width to width."""

    def __init__(self, batch: Batch, positions: DisentangledPositions, rows: list[Tensor]) -> None:
        super().__init__(batch, positions)
        self.table, self.rows = positions.norm(positions.embeddings), rows
        self.scale = (3 * self.head_dim) ** -0.5  # A score is the sum of three products.

    def prepare(self, queries: Tensor, keys: Tensor, values: Tensor) -> Sequence[Tensor]:
        return queries * self.scale, keys, values

    def bias(self, side: int, queries: Tensor, keys: Tensor, project: Function) -> Tensor:
        if self.is_lone:  # The whole table's projection is a constant, which conversion computes.
            projected = ops.take(project(self.table), self.rows[side], axis=0)
        else:
            projected = project(ops.take(self.table, self.rows[side], axis=0))
        projected = ops.reshape(projected, (-1, 3, queries.shape[1], self.head_dim))
        projected = ops.transpose(projected, (1, 2, 3, 0))  # [3, heads, head_dim, offsets]
        # An offset is the query's place minus the key's, so it falls along a query's row.
        of_queries = _by_place(ops.matmul(queries, ops.flip(projected[1], axis=2)))
        of_keys = _by_place(ops.matmul(keys, projected[0] * self.scale))
        return of_queries + ops.swapaxes(of_keys, 2, 3) + self.biases[side]


def _by_place(scores: Tensor) -> Tensor:
    """Maps `[sequences, heads, width, 2 * width + 1]` to `[sequences, heads, width, width]`.

    Cell `[i, j]` of the result is cell `[i, width + j - i]`. If a head's numbers are read in rows
    of `width`, those are the odd rows, which are far cheaper to gather than single cells.
    """
    count, heads, width, _ = ops.shape(scores)
    starts = ops.arange(0, count * heads, dtype="int32") * (2 * width + 1)
    rows = ops.reshape(starts, (count, heads, 1)) + ops.arange(1, 2 * width, 2, dtype="int32")
    return ops.take(ops.reshape(scores, (-1, width)), rows, axis=0)
