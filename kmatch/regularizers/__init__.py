"""DDR-Match's distances between the two sides' features (Yu et al. 2022)."""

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
    """Makes `distance` a choice of `regularizer`, for the rest of this process."""
    if name in _OWN_NAMES:
        raise ValueError(f"`name` must not be one of kmatch's own. Received: name={name!r}")
    BY_NAME[name] = distance

    class Settings(DistanceSettings):
        pass

    Settings.name = name
    REGULARIZERS[name] = Settings
