"""Moving values between the flat token array and the padded grids of `kmatch.data.packing`."""

from collections.abc import Sequence
from typing import Any

from keras import ops

Tensor = Any
Shape = tuple[int | None, ...]


def grid_masks(batch: dict[str, Any]) -> list[Tensor]:
    """For each grid, `[pairs, width]`: true at real tokens."""
    return [grid >= 0 for grid in batch["grids"]]


def to_grids(tokens: Tensor, batch: dict[str, Any]) -> list[Tensor]:
    """`[tokens, ...]` to a `[pairs, width, ...]` a grid. Padded cells hold junk: mask them."""
    return [ops.take(tokens, grid, axis=0) for grid in batch["grids"]]


def to_tokens(grids: Sequence[Tensor], batch: dict[str, Any]) -> Tensor:
    """A `[pairs, width, dim]` a grid, back to `[tokens, dim]`."""
    cells = [ops.reshape(grid, (-1, grid.shape[-1])) for grid in grids]
    return ops.take(ops.concatenate(cells), batch["grid_index"], axis=0)
