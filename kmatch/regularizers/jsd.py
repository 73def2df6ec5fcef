"""This module holds the Jensen-Shannon regularizer (DDR-Match, Eq. 8 and 9)."""

import math

import keras
from keras import ops

from kmatch.layers.layout import Tensor
from kmatch.regularizers.distance import Distance


@keras.saving.register_keras_serializable("kmatch")
class JensenShannon(Distance):
    """Measures the Jensen-Shannon divergence between each pair's two vectors, and averages it.

    A softmax first makes each vector a distribution. `Distance` describes the call arguments.

    Example:
        >>> a, b = keras.ops.array([[50.0, 0.0]]), keras.ops.array([[0.0, 50.0]])
        >>> round(float(JensenShannon()(a, b)), 3)  # The largest possible value is log 2.
        0.693
    """

    def measure(self, a: Tensor, b: Tensor, shares: Tensor) -> Tensor:
        log_sides = ops.log_softmax(ops.stack([a, b]))  # [2, pairs, dim]
        log_mixture = ops.logsumexp(log_sides, axis=0) - math.log(2)
        divergences = ops.sum(ops.exp(log_sides) * (log_sides - log_mixture), axis=(0, 2)) / 2
        return ops.sum(shares * divergences)
