"""This module declares each regularizer's settings, with their defaults and limits."""

import dataclasses
from typing import ClassVar

from kmatch.settings.options import Options, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class RegularizerSettings(Options):
    """Stands for training with no regularizer, and is the base class of the others' settings."""

    name: ClassVar[str] = "none"


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistanceSettings(RegularizerSettings):
    """The settings that all regularizers have, including one that a user registers."""

    regularizer_weight: float = option(1e-3, "The distance's weight in the loss (λ).", at_least=0)
    positives_only: bool = option(False, "Measure the distance on matching pairs alone.")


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
        5, "The number of critic updates for each matcher update.", at_least=1
    )
    critic_clip: float = option(0.1, "The bound on each of the critic's weights.", above=0)
    critic_hidden_dim: int = option(200, "The width of the critic's hidden layer.", at_least=1)
    critic_learning_rate: float = option(1e-3, "The critic's learning rate.", above=0)
    critic_batches: str = option(
        "shared",
        "What the critic trains on: the matcher step's features, or a new batch for each update.",
        ("shared", "fresh"),
    )


REGULARIZERS = {
    settings.name: settings
    for settings in (RegularizerSettings, JSDSettings, MMDSettings, WassersteinSettings)
}
