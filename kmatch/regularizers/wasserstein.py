"""This module holds the Wasserstein regularizer (DDR-Match, Eq. 16 to 18)."""

from typing import Any, Self

import keras
from keras import ops

from kmatch.layers.config import config_from_constructor
from kmatch.layers.layout import Shape, Tensor
from kmatch.regularizers.distance import Distance
from kmatch.settings.regularizers import WassersteinSettings


@keras.saving.register_keras_serializable("kmatch")
class Clip(keras.constraints.Constraint):
    """Keeps each weight within [-bound, bound]."""

    def __init__(self, bound: float) -> None:
        self.bound = bound

    def __call__(self, weights: Tensor) -> Tensor:
        return ops.clip(weights, -self.bound, self.bound)

    def get_config(self) -> dict[str, Any]:
        return {"bound": self.bound}


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class Wasserstein(Distance):
    """Estimates the Wasserstein distance between the two sides with a critic, as in WGAN.

    The critic is a small MLP with clipped weights, and the distance is its mean output on side a
    minus that on side b. This is an estimate only once the critic has been trained to maximize it,
    as `RegularizedMatcher` does. `Distance` describes the call arguments.

    Args:
        hidden_dim: The width of the critic's hidden layer.
        clip: The bound on the absolute value of each of the critic's weights.
        activation: The hidden layer's activation. The paper has `"relu"`, and its authors' code
            `"linear"`, with which the critic sees only the gap between the two sides' means.

    Example:
        >>> features = keras.random.normal((4, 8))
        >>> abs(float(Wasserstein(hidden_dim=16, clip=0.1)(features, features))) < 1e-6
        True
    """

    def __init__(
        self,
        hidden_dim: int = WassersteinSettings.critic_hidden_dim,
        clip: float = WassersteinSettings.critic_clip,
        activation: str = WassersteinSettings.critic_activation,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.clip = clip
        clipped = {
            "kernel_constraint": Clip(clip),
            "bias_constraint": Clip(clip),
            "dtype": "float32",
        }
        self.hidden = keras.layers.Dense(hidden_dim, activation, name="hidden", **clipped)
        # A bias here would cancel in the gap.
        self.value = keras.layers.Dense(1, use_bias=False, name="value", **clipped)

    @classmethod
    def from_settings(cls, settings: WassersteinSettings) -> Self:
        return cls(settings.critic_hidden_dim, settings.critic_clip, settings.critic_activation)

    def build(self, a_shape: Shape) -> None:
        self.hidden.build(a_shape)
        self.value.build((None, self.hidden.units))
        for weight in self.weights:
            weight.assign(weight.constraint(weight))

    def measure(self, a: Tensor, b: Tensor, shares: Tensor) -> Tensor:
        values = self.value(self.hidden(ops.concatenate([a, b])))[:, 0]
        return ops.sum(ops.concatenate([shares, -shares]) * values)
