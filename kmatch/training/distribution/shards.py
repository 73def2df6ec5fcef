"""Runs the matcher on a batch that is cut into shards, for several devices or to save memory."""

from typing import Any

import keras
from keras import ops

from kmatch import backend
from kmatch.data.packing import Batch
from kmatch.layers.layout import Tensor

_MOST_DRAWS = 64  # One pass draws fewer random tensors than this from each seed.


def match_in_parts(matcher: keras.Model, parts: Batch, training: bool) -> dict[str, Tensor]:
    """Returns the whole batch's outputs on every device, with the gradient of an unsharded pass."""
    # Variables are read once, here: the gradient must meet the values that the outputs did.
    learned = matcher.trainable_variables
    frozen = [(weight, ops.copy(weight)) for weight in matcher.non_trainable_weights]
    weights = set(map(id, matcher.weights))
    # Each of dropout's seeds holds a key and a count of draws.
    seeds = [(v, ops.copy(v)) for v in matcher.variables if id(v) not in weights]

    def match(values: list[Tensor], number: Tensor, part: Batch) -> dict[str, Tensor]:
        # Each shard draws its own dropout masks, and the same ones when it is recomputed.
        own_seeds = [(seed, _shifted(value, number, 0)) for seed, value in seeds]
        with keras.StatelessScope([*zip(learned, values, strict=True), *frozen, *own_seeds]):
            return matcher(part, training=training)

    outputs = backend.map_parts(match, list(map(ops.copy, learned)), parts)
    for seed, value in seeds if training else []:
        seed.assign(_shifted(value, 0, _MOST_DRAWS))
    return backend.gathered(outputs)


def _shifted(seed: Tensor, key: Any, draws: int) -> Tensor:
    return seed + ops.stack([ops.cast(key, seed.dtype), ops.cast(draws, seed.dtype)])
