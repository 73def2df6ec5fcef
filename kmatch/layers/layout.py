"""This module moves values between the two forms that a packed batch has.

Token-wise layers work on one flat array of real tokens, and attention and pooling on padded grids.
There is a grid for each side of the pairs, or one for joined pairs: see `kmatch.data.packing`.
"""

from collections.abc import Sequence
from typing import Any

from keras import ops

from kmatch import backend

Tensor = Any
Shape = tuple[int | None, ...]


def lone_sequence(length: Tensor) -> dict[str, Any]:
    """Returns the layout of a batch that is one sequence, and so needs no padding or gathering."""
    positions = ops.arange(0, length, dtype="int32")
    return {"positions": positions, "grids": (positions[None],)}


def is_lone_sequence(batch: dict[str, Any]) -> bool:
    return "grid_index" not in batch


def grid_masks(batch: dict[str, Any]) -> list[Tensor]:
    """Returns a `[pairs, width]` mask for each grid, which is true at real tokens."""
    return [grid >= 0 for grid in batch["grids"]]


def to_grids(tokens: Tensor, batch: dict[str, Any]) -> list[Tensor]:
    """Arranges flat `[tokens, ...]` values as one `[pairs, width, ...]` tensor for each grid.

    The values at padding are arbitrary, so the caller must mask them.
    """
    if is_lone_sequence(batch):
        return [tokens[None]]
    return [backend.rows(tokens, grid) for grid in batch["grids"]]


def to_tokens(grids: Sequence[Tensor], batch: dict[str, Any]) -> Tensor:
    """Undoes `to_grids`: gathers each `[pairs, width, dim]` grid into one `[tokens, dim]`."""
    flat = [ops.reshape(grid, (-1, grid.shape[-1])) for grid in grids]
    if is_lone_sequence(batch):
        return flat[0]
    return backend.rows(ops.concatenate(flat), batch["grid_index"])
