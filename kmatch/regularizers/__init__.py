"""DDR-Match's distances between the two sides' features (Yu et al. 2022)."""

from kmatch.regularizers.distance import Distance
from kmatch.regularizers.jsd import JensenShannon
from kmatch.regularizers.mmd import MaximumMeanDiscrepancy
from kmatch.regularizers.wasserstein import Clip, Wasserstein

__all__ = ["Clip", "Distance", "JensenShannon", "MaximumMeanDiscrepancy", "Wasserstein"]
