"""Running the matcher on a batch that is cut into parts, for several devices or to save memory."""

from typing import Any

import keras
from keras import ops

from kmatch import backend
from kmatch.data.packing import Batch
from kmatch.layers.layout import Tensor

_MOST_DRAWS = 64  # From one seed in one pass. Each step moves on by this many.


def match_in_parts(matcher: keras.Model, parts: Batch, training: bool) -> dict[str, Tensor]:
    """The outputs for the whole batch, on every device, with the gradient of one pass over it."""
    # Variables are read once, here: the gradient must meet the values that the outputs did.
    learned = matcher.trainable_variables
    frozen = [(weight, ops.copy(weight)) for weight in matcher.non_trainable_weights]
    weights = set(map(id, matcher.weights))
    # Dropout's seeds, each a key and a count of draws.
    seeds = [(v, ops.copy(v)) for v in matcher.variables if id(v) not in weights]

    def match(values: list[Tensor], number: Tensor, part: Batch) -> dict[str, Tensor]:
        # A part draws masks of its own, and the same ones when its gradient computes it again.
        own_seeds = [(seed, _shifted(value, number, 0)) for seed, value in seeds]
        with keras.StatelessScope([*zip(learned, values, strict=True), *frozen, *own_seeds]):
            return matcher(part, training=training)

    outputs = backend.map_parts(match, list(map(ops.copy, learned)), parts)
    for seed, value in seeds if training else []:
        seed.assign(_shifted(value, 0, _MOST_DRAWS))
    return backend.gathered(outputs)


def _shifted(seed: Tensor, key: Any, draws: int) -> Tensor:
    return seed + ops.stack([ops.cast(key, seed.dtype), ops.cast(draws, seed.dtype)])
