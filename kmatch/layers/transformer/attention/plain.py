"""This module holds the attention of BERT, which the other kinds extend."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from kmatch import backend
from kmatch.data.packing import Batch
from kmatch.layers.layout import Tensor, is_lone_sequence, to_tokens
from kmatch.layers.masked import LOWEST

Function = Callable[[Tensor], Tensor]


class Attention:
    """Scaled dot-product attention within each sequence of one packed batch.

    `parts` are the queries, keys and values, each `[tokens, dim]`, and `side` numbers the batch's
    grids. A bias is added to the `[sequences, heads, width, width]` scores, and broadcasts.
    """

    def __init__(self, batch: Batch, positions: "Positions") -> None:
        self.batch, self.grids, self.dtype = batch, batch["grids"], positions.compute_dtype
        self.head_dim = positions.hidden_dim // positions.num_heads
        self.is_lone = is_lone_sequence(batch)
        # Every sequence has its special tokens, so no row of scores is wholly masked.
        self.biases = [self.as_bias(grid >= 0)[:, None, None] for grid in self.grids]
        if self.is_lone:
            self.biases = [ops.zeros((1, 1, 1, 1), self.dtype)]

    def __call__(
        self, states: Tensor, project: keras.layers.Dense, dropout: Function, with_firsts: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """Attends over `[tokens, dim]` states, which `project` maps to all three parts at once.

        Returns `[tokens, dim]`. With `with_firsts`, the list has each grid's `[sequences, dim]`
        for its first tokens, computed apart.
        """
        parts = self.prepare(*ops.split(project(states), 3, axis=1))
        everywhere, firsts = [], []
        for side, grid in enumerate(self.grids):
            queries, keys, values = (self.heads(part, grid) for part in parts)
            bias = self.bias(side, queries, keys, project)
            everywhere.append(self.attend_all(side, parts, (queries, keys, values, bias), dropout))
            if with_firsts:
                first = attend(queries[:, :, :1], keys, values, bias[:, :, :1], dropout)
                firsts.append(first[:, 0])
        return to_tokens(everywhere, self.batch), firsts

    def prepare(self, queries: Tensor, keys: Tensor, values: Tensor) -> Sequence[Tensor]:
        """Scales or rotates the parts, so that a query times a key is their score."""
        return queries * self.head_dim**-0.5, keys, values

    def bias(self, side: int, queries: Tensor, keys: Tensor, project: Function) -> Tensor:
        return self.biases[side]

    def attend_all(
        self, side: int, parts: Sequence[Tensor], inputs: Sequence[Tensor], dropout: Function
    ) -> Tensor:
        """Returns `[sequences, width, dim]`. `inputs` are the first four arguments of `attend`."""
        queries, keys, values, bias = inputs
        return attend(queries, keys, values, bias, dropout)

    def heads(self, part: Tensor, grid: Tensor) -> Tensor:
        """Returns `[sequences, heads, width, head_dim]`. One gather both pads and transposes."""
        count = part.shape[1] // self.head_dim  # A narrowed block has fewer heads.
        if self.is_lone and grid is self.grids[0]:
            return ops.swapaxes(ops.reshape(part, (1, -1, count, self.head_dim)), 1, 2)
        rows = grid[:, None] * count + ops.arange(count, dtype="int32")[:, None]
        return backend.rows(ops.reshape(part, (-1, self.head_dim)), rows)

    def as_bias(self, is_visible: Tensor) -> Tensor:
        return ops.cast(ops.where(is_visible, 0, LOWEST), self.dtype)


class _Unbiased(Attention):
    """Attention with no bias for position, so a lone sequence's first token has a shortcut."""

    def __call__(
        self, states: Tensor, project: keras.layers.Dense, dropout: Function, with_firsts: bool
    ) -> tuple[Tensor, list[Tensor]]:
        everywhere, firsts = super().__call__(states, project, dropout, with_firsts)
        if with_firsts and self.is_lone:
            firsts = [self._first_alone(states, project)]
        return everywhere, firsts

    def _first_alone(self, states: Tensor, project: keras.layers.Dense) -> Tensor:
        """Attends for a lone sequence's first token, without projecting the other tokens.

        The one query goes back through the keys' weights, and the mixed states through the values'.
        The keys' bias would add the same to all scores, so it has no effect.
        """
        dim, biases = project.units // 3, ops.zeros((project.units,))
        of_queries, of_keys, of_values = ops.split(project.kernel, 3, axis=1)
        query_bias, _, value_bias = ops.split(project.bias if project.use_bias else biases, 3)

        def by_head(kernel: Tensor, order: tuple[int, ...]) -> Tensor:
            return ops.transpose(ops.reshape(kernel, (kernel.shape[0], -1, self.head_dim)), order)

        query = (ops.matmul(states[:1], of_queries) + query_bias) * self.head_dim**-0.5
        probes = ops.matmul(ops.reshape(query, (-1, 1, self.head_dim)), by_head(of_keys, (1, 2, 0)))
        weights = ops.softmax(ops.matmul(probes[:, 0], ops.transpose(states)))  # [heads, tokens]
        mixed = ops.matmul(weights, states)[:, None]  # [heads, 1, hidden_dim]
        return ops.reshape(ops.matmul(mixed, by_head(of_values, (1, 0, 2))), (1, dim)) + value_bias


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, dropout: Function
) -> Tensor:
    """Returns each query's weighted mean of the values, as `[sequences, queries, dim]`."""
    scores = ops.matmul(queries, ops.swapaxes(keys, 2, 3)) + bias
    weights = ops.cast(ops.softmax(ops.cast(scores, "float32")), values.dtype)
    attended = ops.swapaxes(ops.matmul(dropout(weights), values), 1, 2)
    count, _, width, _ = ops.shape(queries)
    return ops.reshape(attended, (count, width, values.shape[1] * values.shape[3]))


class Positions(keras.layers.Layer):
    """Prepares each block's `Attention`. This base class leaves order to position embeddings."""

    is_embedded = True  # Whether the encoder adds a position embedding to each token.

    def __init__(
        self,
        num_heads: int,
        hidden_dim: int,
        max_positions: int,
        epsilon: float,
        kept_heads: Sequence[Sequence[int]] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads, self.hidden_dim = num_heads, hidden_dim
        self.max_positions, self.epsilon = max_positions, epsilon
        self.kept_heads = tuple(map(tuple, kept_heads))

    def for_blocks(self, batch: Batch, count: int, training: bool) -> list[Attention]:
        """Returns the attention of each of the encoder's `count` blocks, for this batch."""
        return [_Unbiased(batch, self)] * count
