"""This module says where a narrowed encoder's weights sit among those of the whole encoder.

Each block has two halves, attention and the feed-forward network. A half has one dense layer that
feeds its hidden units and one that reads them, and narrowing removes some of those units.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kmatch.backbones.family import Json, Weights


class Half(NamedTuple):
    """Describes one half of a block."""

    feeder: str  # The name of the layer that feeds the units.
    reader: str
    copies: int  # The feeder's columns for each unit, such as a query, a key and a value.
    group: int  # The units that go or stay together, as those of one head do.
    whole: int  # The number of units before any narrowing.

    def units(self, groups: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.add.outer(np.multiply(groups, self.group), np.arange(self.group)).ravel()

    def columns(self, units: np.ndarray, among: int) -> np.ndarray:
        """Returns the feeder's columns for `units`, if it feeds `among` units in all."""
        return np.add.outer(among * np.arange(self.copies), units).ravel()


def halves(encoder: Json) -> Iterator[Half]:
    """Yields the halves in order. `encoder` has the arguments of a `TransformerEncoder`."""
    dim, units = encoder["hidden_dim"], encoder["intermediate_dim"]
    head_dim, copies = dim // encoder["num_heads"], 2 if encoder.get("gated") else 1
    for block in (f"encoder/block_{n}" for n in range(encoder["num_layers"])):
        yield Half(f"{block}/query_key_value", f"{block}/attention_output", 3, head_dim, dim)
        yield Half(f"{block}/expansion", f"{block}/contraction", copies, 1, units)


def widened(weights: Weights, encoder: Json) -> Weights:
    """Returns the weights of a whole encoder with the same outputs: removed units are all zeros."""
    wide = dict(weights)
    sizes = zip(encoder.get("kept_heads", ()), encoder.get("kept_units", ()), strict=True)
    kept = [groups for heads, units in sizes for groups in (heads, range(units))]
    for half, groups in zip(halves(encoder), kept, strict=False):
        units = half.units(groups)
        columns, width = half.columns(units, half.whole), half.copies * half.whole
        for name in weights.keys() & {f"{half.feeder}/kernel", f"{half.feeder}/bias"}:
            wide[name] = _spread(weights[name].T, columns, width).T
        name = f"{half.reader}/kernel"
        wide[name] = _spread(weights[name], units, half.whole)
    return wide


def _spread(rows: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    spread = np.zeros((count, *rows.shape[1:]), rows.dtype)
    spread[places] = rows
    return spread
