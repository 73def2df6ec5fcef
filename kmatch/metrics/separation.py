"""Distances between the two sides' features, which every run records, regularized or not."""

import numpy as np
import scipy  # SciPy loads a submodule on its first use, which keeps this import cheap.

MOST_PAIRS = 300


def probed_rows(pairs: int) -> np.ndarray:
    """Returns the evenly spaced rows of dev whose features are measured, whatever the seed."""
    return np.linspace(0, pairs - 1, min(pairs, MOST_PAIRS)).astype(np.int64)


def separation(a: np.ndarray, b: np.ndarray) -> dict[str, float]:
    """Returns two distances between the point clouds `a` and `b`, each `[pairs, dim]`.

    `wasserstein` is the exact cost of moving one cloud onto the other, in the features' own units,
    so it also falls when they merely shrink. `energy` has no unit (Székely and Rizzo's
    coefficient): about 0 when both sides have one distribution, and 1 when each is a lone point.
    """
    across = scipy.spatial.distance.cdist(a, b)
    if not np.isfinite(across).all():
        return {}
    wasserstein = across[scipy.optimize.linear_sum_assignment(across)].mean()
    # The two texts of one pair are not independent draws.
    between = across[~np.eye(len(a), dtype=bool)]
    energy = 0.0
    if between.any():
        within = np.mean([scipy.spatial.distance.pdist(side).mean() for side in (a, b)])
        energy = 1 - within / between.mean()
    return {"energy": float(energy), "wasserstein": float(wasserstein)}
