"""Intervals and tests that allow for two kinds of luck: in the seeds, and in the test items.

A test over items alone says whether two trained models differ, and any two seeds may. To say that
two recipes differ, the variance between seeds has to count too.

Values are `[seeds, items]`, and the metric of a seed is the mean of its row.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import scipy  # Loads a submodule on its first use, which keeps this import cheap.

LEVEL = 0.05
JACKKNIFE_BLOCKS = 100


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A mean, its 95% interval and the two-sided p of its being 0. NaN where they are unknown."""

    value: float
    low: float
    high: float
    p: float


def mean_of(values: np.ndarray) -> Estimate:
    return _sum_of_means([values])


def difference(values: np.ndarray, baseline: np.ndarray, same_seeds: bool) -> Estimate:
    """Always paired by item. With `same_seeds`, row n of both has one seed, and they pair too."""
    return _sum_of_means([values - baseline] if same_seeds else [values, -baseline])


def _sum_of_means(tables: Sequence[np.ndarray]) -> Estimate:
    """A t-test on the crossed random effects of seed and item. The tables' seeds are independent.

    With one seed it is the paired t-test over items; with one item, that over seeds, or Welch's.
    """
    by_item = np.sum([table.mean(axis=0) for table in tables], axis=0)
    value = float(by_item.mean())
    several = [table for table in tables if len(table) > 1]

    seed_parts = np.array([_variance_of_mean(table.mean(axis=1)) for table in several])
    parts = []  # Each a variance and its degrees of freedom.
    if seed_parts.sum() > 0:
        freedoms = np.array([len(table) - 1 for table in several])
        parts.append((seed_parts.sum(), seed_parts.sum() ** 2 / (seed_parts**2 / freedoms).sum()))
    if len(by_item) > 1:
        # The noise of single cells is in the seeds' part already.
        beyond_noise = _variance_of_mean(by_item) - sum(map(_noise_of_mean, several))
        parts.append((max(beyond_noise, 0.0), len(by_item) - 1))
    if not np.isfinite(value) or (not several and len(by_item) == 1):
        return Estimate(value, np.nan, np.nan, np.nan)
    variance = sum(part for part, _ in parts)
    if variance == 0:
        return Estimate(value, value, value, float(value == 0))

    # A harmonic mean. Satterthwaite's rule would reject up to 7.5% of equal systems at three seeds.
    freedom = variance / sum(part / freedom for part, freedom in parts)
    error = np.sqrt(variance)
    margin = float(error * scipy.stats.t.isf(LEVEL / 2, freedom))
    p = float(2 * scipy.stats.t.sf(abs(value) / error, freedom))
    return Estimate(value, value - margin, value + margin, p)


def _variance_of_mean(values: np.ndarray) -> float:
    return float(values.var(ddof=1) / len(values))


def _noise_of_mean(table: np.ndarray) -> float:
    """The part of the mean's variance that belongs to neither a seed nor an item."""
    seeds, items = table.shape
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    return float((residuals**2).sum() / ((seeds - 1) * (items - 1) * table.size))


def pseudo_values(metric: Callable[[np.ndarray], float | None], pairs: int) -> np.ndarray:
    """Items for a metric that is no mean, such as F1: the jackknife's, one for a block of pairs.

    `metric` takes a mask of the pairs to count. The items' mean is the metric of all pairs.
    """
    blocks = min(pairs, JACKKNIFE_BLOCKS)
    block_of_pair = np.random.default_rng(0).permutation(pairs) % blocks
    without = np.array([metric(block_of_pair != block) for block in range(blocks)], float)
    overall = np.array(metric(np.ones(pairs, bool)), float)
    return overall + (blocks - 1) * (without.mean() - without)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts them so that the chance of any false finding stays at the level. NaN is no test."""
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]
    scaled = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted.tolist()
