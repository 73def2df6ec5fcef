"""This module holds MPNet's attention, in which each head learns a bias for each distance."""

from typing import Any

import numpy as np
from keras import ops

from kmatch.data.packing import Batch
from kmatch.layers.layout import Tensor
from kmatch.layers.transformer.attention.plain import Attention, Positions

_BUCKETS, _FARTHEST = 32, 128  # transformers fixes both, whatever the config says.


class BiasedPositions(Positions):
    """Adds to each score a bias for the key's distance from the query, the same in every block."""

    def build(self, input_shape: Any = None) -> None:
        self.biases = self.add_weight((_BUCKETS, self.num_heads), "zeros", name="biases")

    def for_blocks(self, batch: Batch, count: int, training: bool) -> list[Attention]:
        if not self.kept_heads:
            return [self._attention(batch, self.biases)] * count
        return [
            self._attention(batch, ops.take(self.biases, np.array(own, "int32"), axis=1))
            for own in self.kept_heads
        ]

    def _attention(self, batch: Batch, biases: Tensor) -> Attention:
        attention = Attention(batch, self)
        offsets = np.arange(-self.max_positions, self.max_positions + 1)
        by_offset = ops.transpose(ops.take(biases, _buckets(offsets), axis=0))
        for index, grid in enumerate(attention.grids):
            places = ops.arange(ops.shape(grid)[1], dtype="int32")
            # A grid may be padded past the longest text, and those cells are masked anyway.
            rows = ops.clip(places - places[:, None] + self.max_positions, 0, len(offsets) - 1)
            attention.biases[index] += ops.cast(ops.take(by_offset, rows, axis=1), attention.dtype)
        return attention


def _buckets(offsets: np.ndarray) -> np.ndarray:
    """Returns each offset's bucket. Far offsets share buckets, and each direction has its own."""
    half, exact, distances = _BUCKETS // 2, _BUCKETS // 4, np.abs(offsets)
    far = np.log2(np.maximum(distances, exact) / exact) / np.log2(_FARTHEST / exact)
    shared = np.minimum(exact + (far * (half - exact)).astype("int32"), half - 1)
    return (np.where(distances < exact, distances, shared) + half * (offsets > 0)).astype("int32")
