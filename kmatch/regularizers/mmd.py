"""This module holds the maximum mean discrepancy regularizer (DDR-Match, Eq. 13)."""

from typing import Any, Self

import keras
from keras import ops

from kmatch.layers.config import config_from_constructor
from kmatch.layers.layout import Tensor
from kmatch.regularizers.distance import Distance
from kmatch.settings.regularizers import MMDSettings


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class MaximumMeanDiscrepancy(Distance):
    """Measures the squared MMD between the two sides, under the kernel exp(-d² / (2 bandwidth²)).

    `Distance` describes the call arguments.

    Args:
        bandwidth: The width of the kernel. By default it is the median distance between the
            batch's vectors, which suits features of any scale.

    Example:
        >>> a, b = keras.ops.zeros((4, 1)), keras.ops.ones((4, 1))
        >>> round(float(MaximumMeanDiscrepancy(bandwidth=1.0)(a, b)), 3)  # 2 - 2 exp(-1/2)
        0.787
    """

    def __init__(self, bandwidth: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bandwidth = bandwidth

    @classmethod
    def from_settings(cls, settings: MMDSettings) -> Self:
        return cls(settings.mmd_bandwidth)

    def measure(self, a: Tensor, b: Tensor, shares: Tensor) -> Tensor:
        signed = ops.concatenate([shares, -shares])  # [2 * pairs]
        # Centring changes no distance, and keeps the expansion below from cancelling.
        centre = ops.stop_gradient(ops.sum(shares[:, None] * (a + b), axis=0) / 2)
        points = ops.concatenate([a, b]) - centre
        norms = ops.sum(points * points, axis=1)
        squared = ops.relu(norms[:, None] + norms - 2 * ops.matmul(points, ops.transpose(points)))
        if self.bandwidth is None:
            rounding = 1e-10 * ops.sum(centre * centre)
            width = ops.stop_gradient(_median(squared, ops.not_equal(signed, 0), rounding))
        else:
            width = self.bandwidth**2
        return ops.sum(signed[:, None] * ops.exp(-squared / (2 * width)) * signed)


def _median(squared: Tensor, real: Tensor, rounding: Tensor) -> Tensor:
    """Returns the lower median of the squared distances between distinct points, or 1 if none.

    `squared` is `[points, points]`, and only the points where `real` is true count.
    """
    rows = ops.arange(ops.shape(squared)[0])
    couples = (rows[:, None] < rows) & real[:, None] & real
    # Copies of a text lie a rounding error apart, which as a bandwidth would blow up the gradient.
    couples &= squared > ops.maximum(1e-5 * ops.max(ops.where(couples, squared, 0)), rounding)
    count = ops.sum(ops.cast(couples, "int32"))
    ordered = ops.sort(ops.reshape(ops.where(couples, squared, float("inf")), (-1,)))
    return ops.where(count > 0, ops.take(ordered, ops.maximum(count - 1, 0) // 2), 1.0)
