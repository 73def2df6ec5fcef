"""Measures, on a sample of pairs, what each half of each block gives a transformer's outputs."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from kmatch import backend
from kmatch.data.batching import scoring_batches
from kmatch.data.packing import Batch
from kmatch.data.tokens import Tokens
from kmatch.layers.layout import Tensor
from kmatch.matchers.transformer_matcher import TransformerMatcher
from kmatch.progress import with_progress

_MOST_PAIRS, _MOST_TOKENS = 512, 50_000
_FLOOR = 0.05  # Each token weighs at least this share of the average token's weight.
_MEMORY_REMEDY = "Free some of it, or lower `max_length`."


class Sensitivity(NamedTuple):
    """Holds sums over the sample's tokens, for one half of a block.

    A token's slope is the gradient of the outputs on what the half adds to that token's state. Its
    weight is its slope's squared length, so tokens that the outputs depend on count the most.
    """

    weight: np.ndarray  # []
    units: np.ndarray  # [units], weighted
    unit_products: np.ndarray  # [units, units], weighted
    slope_products: np.ndarray  # [hidden_dim, hidden_dim]


def measure(matcher: TransformerMatcher, tokens: Tokens) -> list[Sensitivity]:
    """Returns the sensitivity of each half, in order, on a fixed sample of `tokens`."""
    random = np.random.default_rng(0)

    def with_signs(batch: Batch) -> Batch:
        # One gradient of a randomly signed sum stands for the gradients of all the outputs.
        dim = matcher.feature_dim if matcher.as_bi_encoder() else matcher.num_outputs
        sequences = sum(len(grid) for grid in batch["grids"])
        return batch | {"signs": random.choice(np.array([-1, 1], "float32"), (sequences, dim))}

    example = with_signs(matcher.example_batch())
    sums_of = backend.compiled(lambda batch: _sums(matcher, batch), example, matcher.weights)
    rows = random.permutation(len(tokens))[:_MOST_PAIRS]
    lengths = tokens.token_ids_a.lengths(rows) + tokens.token_ids_b.lengths(rows)
    rows = rows[np.cumsum(lengths) <= _MOST_TOKENS]
    batches = list(scoring_batches(tokens, rows, matcher.framing, backend.ALWAYS_XLA))
    totals = None
    with backend.within_memory(_MEMORY_REMEDY):
        for _, batch in with_progress(batches, "Measuring the teacher", "batches"):
            sums = keras.tree.map_structure(ops.convert_to_numpy, sums_of(with_signs(batch)))
            totals = keras.tree.map_structure(np.add, totals, sums) if totals else sums
    return list(totals or ())


def _sums(matcher: TransformerMatcher, batch: Batch) -> list[Sensitivity]:
    encoder = matcher.encoder
    embedded = encoder.embed(encoder.token_embedding(batch["token_ids"]), batch)
    halves = list(_halves(matcher, batch))

    def run(nudges: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Adds a nudge to each half's result. Returns the signed sum and each half's units."""
        states, units = embedded, []
        for (units_of, add), nudge in zip(halves, nudges, strict=True):
            units.append(units_of(states))
            states = add(states + nudge, units[-1])
        states = encoder.final_norm(states) if encoder.final_norm else states
        firsts = [ops.take(states, grid[:, 0], axis=0) for grid in batch["grids"]]
        pooled = ops.concatenate(matcher.pooled(states, firsts, batch, matcher.pooling))
        return ops.sum(matcher.read_out(pooled) * batch["signs"]), units

    zeros = [ops.zeros_like(embedded)] * len(halves)
    slopes = backend.slopes(lambda *nudges: run(nudges)[0], *zeros)
    is_real = ops.cast(batch["grid_index"] >= 0, "float32")[:, None]
    return list(map(_weighted, run(zeros)[1], slopes, itertools.repeat(is_real)))


def _halves(matcher: TransformerMatcher, batch: Batch) -> Iterator[tuple[Callable, Callable]]:
    """Yields each half as two functions: one computes its units, and one adds them to states."""
    blocks = matcher.encoder.blocks
    attentions = matcher.encoder.positions.for_blocks(batch, len(blocks), training=True)
    for block, attention in zip(blocks, attentions, strict=True):
        yield lambda states, b=block, a=attention: b.attend(states, a, False)[0], block.add_attended
        yield block.expand, block.add_expanded


def _weighted(units: Tensor, slopes: Tensor, is_real: Tensor) -> Sensitivity:
    weights = ops.sum(ops.square(slopes), axis=1, keepdims=True)  # [tokens, 1]
    weights = is_real * (weights + _FLOOR * ops.mean(weights))
    return Sensitivity(
        ops.sum(weights),
        ops.sum(weights * units, axis=0),
        ops.matmul(ops.transpose(weights * units), units),
        ops.matmul(ops.transpose(slopes), slopes),
    )
