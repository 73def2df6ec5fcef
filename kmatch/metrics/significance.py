"""Confidence intervals and tests that allow for the variance of both seeds and test items.

A test over items alone says whether two trained models differ, and any two seeds may. To say that
two recipes differ, the variance between seeds has to count too.

Values are `[seeds, items]`, and the metric of a seed is the mean of its row.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import scipy  # SciPy loads a submodule on its first use, which keeps this import cheap.

LEVEL = 0.05
JACKKNIFE_BLOCKS = 100


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Holds a mean, its 95% interval and its two-sided p-value against 0. Unknowns are NaN."""

    value: float
    low: float
    high: float
    p: float


def mean_of(values: np.ndarray) -> Estimate:
    """Estimates the mean of `[seeds, items]` values."""
    return _sum_of_means([values])


def difference(values: np.ndarray, baseline: np.ndarray, same_seeds: bool) -> Estimate:
    """Estimates the mean of `values` minus that of `baseline`, both `[seeds, items]`.

    The two are always paired by item. With `same_seeds`, their rows are paired too.
    """
    return _sum_of_means([values - baseline] if same_seeds else [values, -baseline])


def _sum_of_means(tables: Sequence[np.ndarray]) -> Estimate:
    """Estimates the sum of the tables' means, by a t-test with seed and item as crossed effects.

    The tables share their items, and their seeds are independent. With one seed this is the paired
    t-test over items. With one item it is the t-test over seeds, or Welch's for two tables.
    """
    by_item = np.sum([table.mean(axis=0) for table in tables], axis=0)
    value = float(by_item.mean())
    several = [table for table in tables if len(table) > 1]

    seed_parts = np.array([_variance_of_mean(table.mean(axis=1)) for table in several])
    parts = []  # Each part is a variance and its degrees of freedom.
    if seed_parts.sum() > 0:
        freedoms = np.array([len(table) - 1 for table in several])
        parts.append((seed_parts.sum(), seed_parts.sum() ** 2 / (seed_parts**2 / freedoms).sum()))
    if len(by_item) > 1:
        # The residual noise is already in the seeds' part.
        beyond_noise = _variance_of_mean(by_item) - sum(map(_noise_of_mean, several))
        parts.append((max(beyond_noise, 0.0), len(by_item) - 1))
    if not np.isfinite(value) or (not several and len(by_item) == 1):
        return Estimate(value, np.nan, np.nan, np.nan)
    variance = sum(part for part, _ in parts)
    if variance == 0:
        return Estimate(value, value, value, float(value == 0))

    # This is a weighted harmonic mean. With three seeds, Satterthwaite's rule would find a
    # difference between up to 7.5% of equal systems.
    freedom = variance / sum(part / freedom for part, freedom in parts)
    error = np.sqrt(variance)
    margin = float(error * scipy.stats.t.isf(LEVEL / 2, freedom))
    p = float(2 * scipy.stats.t.sf(abs(value) / error, freedom))
    return Estimate(value, value - margin, value + margin, p)


def _variance_of_mean(values: np.ndarray) -> float:
    return float(values.var(ddof=1) / len(values))


def _noise_of_mean(table: np.ndarray) -> float:
    """Returns the part of the mean's variance that belongs to neither a seed nor an item."""
    seeds, items = table.shape
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    return float((residuals**2).sum() / ((seeds - 1) * (items - 1) * table.size))


def pseudo_values(metric: Callable[[np.ndarray], float | None], pairs: int) -> np.ndarray:
    """Returns a jackknife pseudo-value for each block of pairs.

    They stand in for items when a metric, such as F1, is not a mean over items. Their mean is the
    metric of all pairs. `metric` takes a mask of the pairs to count.
    """
    blocks = min(pairs, JACKKNIFE_BLOCKS)
    block_of_pair = np.random.default_rng(0).permutation(pairs) % blocks
    without = np.array([metric(block_of_pair != block) for block in range(blocks)], float)
    overall = np.array(metric(np.ones(pairs, bool)), float)
    return overall + (blocks - 1) * (without.mean() - without)


def holm(p_values: Sequence[float]) -> list[float]:
    """Returns the p-values with Holm's correction for multiple tests. A NaN counts as no test."""
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]
    scaled = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted.tolist()
