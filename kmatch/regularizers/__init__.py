"""Regularizers measure a distance between the features of the two texts (Yu et al. 2022)."""

from kmatch.regularizers.distance import Distance
from kmatch.regularizers.jsd import JensenShannon
from kmatch.regularizers.mmd import MaximumMeanDiscrepancy
from kmatch.regularizers.wasserstein import Clip, Wasserstein
from kmatch.settings.regularizers import REGULARIZERS, DistanceSettings

BY_NAME: dict[str, type[Distance]] = {
    "jsd": JensenShannon,
    "mmd": MaximumMeanDiscrepancy,
    "wd": Wasserstein,
}
_OWN_NAMES = frozenset(REGULARIZERS)

__all__ = [
    "BY_NAME",
    "Clip",
    "Distance",
    "JensenShannon",
    "MaximumMeanDiscrepancy",
    "Wasserstein",
    "register",
]


def register(name: str, distance: type[Distance]) -> None:
    """Makes a `Distance` of your own a choice of `regularizer`, for the rest of this process.

    Args:
        name: The value of `regularizer` that chooses it.
        distance: A subclass of `Distance` whose constructor needs no arguments.

    Example:
        >>> register("my_jsd", JensenShannon)  # Then: kmatch.train(..., regularizer="my_jsd")
    """
    if name in _OWN_NAMES:
        raise ValueError(f"`name` must not be one of kmatch's own. Received: name={name!r}")
    BY_NAME[name] = distance

    class Settings(DistanceSettings):
        pass

    Settings.name = name
    REGULARIZERS[name] = Settings
