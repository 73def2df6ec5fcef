"""This module declares each regularizer's settings, with their defaults and limits."""

import dataclasses
from typing import ClassVar

from kmatch.errors import UserError
from kmatch.settings.options import Options, option

SHARE = 0.001


@dataclasses.dataclass(frozen=True, kw_only=True)
class RegularizerSettings(Options):
    """Stands for training with no regularizer, and is the base class of the others' settings."""

    name: ClassVar[str] = "none"

    @property
    def epoch_passes(self) -> int:
        """How many passes over train a critic makes before each epoch."""
        return 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistanceSettings(RegularizerSettings):
    """The settings that all regularizers have, including one that a user registers."""

    regularizer_share: float | None = option(
        SHARE,
        "Each step weights the distance so that its gradient on the features is this share of the "
        "matching loss's.",
        before=None,
        at_least=0,
    )
    regularizer_weight: float | None = option(
        None, "A fixed weight for the distance instead, which the paper calls λ.", at_least=0
    )
    positives_only: bool = option(False, "Measure the distance on matching pairs alone.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.regularizer_share is None) == (self.regularizer_weight is None):
            raise UserError("Pass either `regularizer_share` or `regularizer_weight`, not both.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class JSDSettings(DistanceSettings):
    name = "jsd"


@dataclasses.dataclass(frozen=True, kw_only=True)
class MMDSettings(DistanceSettings):
    name = "mmd"

    mmd_bandwidth: float | None = option(
        None, "The Gaussian kernel's width. By default, each batch's median distance.", above=0
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class WassersteinSettings(DistanceSettings):
    name = "wd"

    critic_steps: int = option(
        5, "The critic's updates for each matcher update, or its passes for each epoch.", at_least=1
    )
    critic_clip: float = option(0.1, "The bound on each of the critic's weights.", above=0)
    critic_hidden_dim: int = option(200, "The width of the critic's hidden layer.", at_least=1)
    critic_activation: str = option("relu", "That layer's activation.", ("relu", "linear"))
    critic_learning_rate: float = option(1e-3, "The critic's learning rate.", above=0)
    critic_batches: str = option(
        "shared",
        "What the critic trains on: the matcher step's features, a new batch for each update, or "
        "all of train before each epoch.",
        ("shared", "fresh", "epoch"),
    )

    @property
    def epoch_passes(self) -> int:
        return self.critic_steps if self.critic_batches == "epoch" else 0


REGULARIZERS = {
    settings.name: settings
    for settings in (RegularizerSettings, JSDSettings, MMDSettings, WassersteinSettings)
}
