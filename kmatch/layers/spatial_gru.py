"""This module holds the spatial GRU of RI-Match (Chen et al. 2018, Eq. 12)."""

import functools
from typing import Any

import keras
from keras import ops

from kmatch import backend
from kmatch.layers.layout import Shape, Tensor
from kmatch.layers.masked import or_all_real


@keras.saving.register_keras_serializable("kmatch")
class SpatialGRU(keras.layers.Layer):
    """A GRU over a grid, in which each state follows from those to its left, top and top left.

    The columns of `kernel` and `bias` are, in blocks of `units`: the reset gates (left, top,
    diagonal), the update gates (left, top, diagonal, input) and the candidate. The rows of
    `gate_kernel` and `candidate_kernel` are the left, top and diagonal states.

    Args:
        units: The width of each state.

    Call arguments:
        inputs: A padded `[batch, height, width, channels]` grid or, with `grid`, only its real
            positions, as `[positions, channels]`.
        mask: For padded input, an optional `[batch, height, width]` mask of the real positions.
        grid: For flat input, `[batch, height, width]` indices into `inputs`, with -1 at padding.

    Returns:
        The states, `[batch, height, width, units]`, which are zero at padding.

    Example:
        >>> tuple(SpatialGRU(units=4)(keras.ops.ones((1, 3, 5, 2))).shape)
        (1, 3, 5, 4)
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.supports_masking = True

    def build(self, input_shape: Any) -> None:
        units = self.units
        self.kernel = self.add_weight((input_shape[-1], 8 * units), name="kernel")
        self.bias = self.add_weight((8 * units,), "zeros", name="bias")
        # The recurrence keeps the variables' dtype, as lower precision would not speed it up.
        recurrent = {"initializer": "orthogonal", "autocast": False}
        self.gate_kernel = self.add_weight((3 * units, 7 * units), name="gate_kernel", **recurrent)
        self.candidate_kernel = self.add_weight(
            (3 * units, units), name="candidate_kernel", **recurrent
        )

    def call(
        self, inputs: Tensor, mask: Tensor | None = None, grid: Tensor | None = None
    ) -> Tensor:
        if grid is None:
            real = or_all_real(mask, inputs)
            grid = ops.where(real, ops.reshape(ops.arange(ops.size(real)), ops.shape(real)), -1)
            inputs = ops.reshape(ops.where(real[..., None], inputs, 0), (-1, inputs.shape[-1]))
        batch, height, width = ops.shape(grid)

        # An anti-diagonal depends only on the two before it, so all its states advance together.
        # With units first, each gate is one contiguous block.
        indices = _by_diagonal(grid)  # [diagonals, height * batch]
        diagonals = self._project(inputs, indices)
        is_real = ops.cast(indices >= 0, self.dtype)
        kernels = [
            *ops.split(ops.transpose(self.gate_kernel), [3 * self.units]),
            ops.transpose(self.candidate_kernel),
        ]
        outside = ops.zeros_like(diagonals[0, : self.units])  # [units, height * batch]

        def advance(carry: tuple[Tensor, ...], diagonal: tuple[Tensor, ...]) -> Any:
            (left, corner), (projected, real) = carry, diagonal
            top = ops.pad(left[:, :-batch], [(0, 0), (batch, 0)])
            state = self._step(projected, ops.concatenate([left, top, corner]), kernels)
            # A position's top neighbour is the top left neighbour of the next in its row.
            return state * real, top

        states, _ = backend.scan(advance, (outside, outside), (diagonals, is_real))

        states = ops.reshape(ops.swapaxes(states, 1, 2), (-1, self.units))
        rows, columns = ops.arange(height)[:, None], ops.arange(width)
        places = ((rows + columns) * height + rows) * batch + ops.arange(batch)[:, None, None]
        return ops.cast(ops.take(states, places, axis=0), self.compute_dtype)

    def _project(self, inputs: Tensor, indices: Tensor) -> Tensor:
        """Returns the projected inputs by anti-diagonal, `[diagonals, 8 * units, height * batch]`.

        It gathers either the inputs or their projections, whichever are narrower.
        """
        if inputs.shape[-1] < self.kernel.shape[-1]:
            with_ones = ops.pad(inputs, [(0, 0), (0, 1)], constant_values=1)
            moved = ops.swapaxes(ops.take(with_ones, indices, axis=0), 1, 2)
            kernel = ops.transpose(ops.concatenate([self.kernel, self.bias[None]]))
            return ops.cast(ops.matmul(kernel[None], moved), self.dtype)
        projected = ops.cast(ops.add(ops.matmul(inputs, self.kernel), self.bias), self.dtype)
        return ops.swapaxes(ops.take(projected, indices, axis=0), 1, 2)

    def _step(self, projected: Tensor, neighbours: Tensor, kernels: list[Tensor]) -> Tensor:
        """Returns `[units, n]` states from `[8 * units, n]` inputs and `[3 * units, n]` states."""
        units = self.units
        reset_kernel, update_kernel, candidate_kernel = kernels
        reset, update, candidate = ops.split(projected, [3 * units, 7 * units])
        reset += ops.matmul(reset_kernel, neighbours)
        update += ops.matmul(update_kernel, neighbours)
        reset_neighbours = ops.sigmoid(reset) * neighbours
        candidate += ops.matmul(candidate_kernel, reset_neighbours)
        choices = [*ops.split(neighbours, 3), ops.tanh(candidate)]
        # The softmax across the four gates is written out, as reducing an outer axis is slower.
        gates = ops.split(update, 4)
        largest = ops.stop_gradient(functools.reduce(ops.maximum, gates))
        shares = [ops.exp(gate - largest) for gate in gates]
        return sum(map(ops.multiply, shares, choices)) / sum(shares)

    def compute_output_shape(self, inputs_shape: Shape, grid_shape: Shape | None = None) -> Shape:
        return (*(grid_shape or inputs_shape[:-1]), self.units)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}


def _by_diagonal(grid: Tensor) -> Tensor:
    """Rearranges the grid by anti-diagonal, as `[diagonals, height * batch]`.

    Row d holds `grid[:, i, d - i]` for each i in turn, or -1 where that is outside the grid.
    """
    batch, height, width = ops.shape(grid)
    rows = ops.arange(height)
    columns = ops.arange(height + width - 1)[:, None] - rows  # [diagonals, height]
    places = rows * width + ops.clip(columns, 0, width - 1)
    indices = ops.take(ops.transpose(ops.reshape(grid, (batch, height * width))), places, axis=0)
    inside = (columns >= 0) & (columns < width)
    return ops.reshape(
        ops.where(inside[..., None], indices, -1), (height + width - 1, height * batch)
    )
