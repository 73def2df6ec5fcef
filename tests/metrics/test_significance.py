"""The significance test agrees with SciPy, and keeps its error rate on simulated systems."""

import numpy as np
import pytest
from scipy import stats

from kmatch.metrics.significance import difference, holm, mean_of, pseudo_values

A = np.array([0.61, 0.75, 0.33, 1.0, 0.5, 0.25, 0.9, 0.42])
B = np.array([0.55, 0.5, 0.33, 0.8, 0.58, 0.2, 0.7, 0.45])


@pytest.mark.parametrize(
    ("ours", "scipys"),
    [
        (difference(A[None], B[None], same_seeds=True), stats.ttest_rel(A, B)),
        (difference(A[None], B[None], same_seeds=False), stats.ttest_rel(A, B)),
        (difference(A[:, None], B[:, None], same_seeds=True), stats.ttest_rel(A, B)),
        (
            difference(A[:3, None], B[:, None], same_seeds=False),
            stats.ttest_ind(A[:3], B, equal_var=False),
        ),
        (mean_of(A[None]), stats.ttest_1samp(A, 0)),
        # Seeds that agree add nothing, and neither do items that agree.
        (difference(np.tile(A, (3, 1)), np.tile(B, (3, 1)), True), stats.ttest_rel(A, B)),
        (difference(np.tile(A, (5, 1)).T, np.tile(B, (5, 1)).T, True), stats.ttest_rel(A, B)),
    ],
)
def test_it_agrees_with_scipy(ours, scipys):
    assert ours.p == pytest.approx(scipys.pvalue)
    assert (ours.low, ours.high) == pytest.approx(tuple(scipys.confidence_interval()))


def simulate(random, seeds, seed_spread, taste=0.0, gain=0.0, shared=0.0, items=200):
    """Two systems' right and wrong answers, each `[seeds, items]`.

    `taste` is how much a system suits some items, and `shared` the luck that comes with a seed.
    """
    ease, luck = random.normal(0.5, 1, items), random.normal(0, shared, (max(seeds), 1))
    for count, skill in zip(seeds, (gain, 0), strict=True):
        mean = skill + ease + random.normal(0, taste, items)
        mean = mean + random.normal(0, seed_spread, (count, 1)) + luck[:count]
        yield (random.normal(mean, 0.5) > 0).astype(float)


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [(3, 3), (10, 10), (3, 5)])
@pytest.mark.parametrize(
    "world",
    [
        {"seed_spread": 0},
        {"seed_spread": 0.15},
        {"seed_spread": 0.15, "taste": 0.5},
        {"seed_spread": 0.02, "taste": 1},
    ],
    ids=str,
)
def test_equal_systems_are_rejected_about_one_time_in_twenty(seeds, world):
    random = np.random.default_rng(0)
    same_seeds = seeds[0] == seeds[1]
    p = [difference(*simulate(random, seeds, **world), same_seeds).p for _ in range(1500)]
    assert 0.025 < np.mean(np.less(p, 0.05)) < 0.07


def test_luck_that_comes_with_a_seed_cancels():
    random = np.random.default_rng(0)
    p = [difference(*simulate(random, (3, 3), 0.05, shared=0.5), True).p for _ in range(1500)]
    assert 0.025 < np.mean(np.less(p, 0.05)) < 0.07


def test_a_test_over_items_alone_would_fail_that_and_a_real_gain_is_found():
    random = np.random.default_rng(0)
    equal = [list(simulate(random, (3, 3), 0.15)) for _ in range(200)]
    assert np.mean([stats.ttest_rel(a.mean(0), b.mean(0)).pvalue < 0.05 for a, b in equal]) > 0.25
    gains = [difference(*simulate(random, (5, 5), 0.15, gain=0.6), True) for _ in range(200)]
    assert np.mean([gain.low > 0 for gain in gains]) > 0.9


def test_the_jackknife_of_a_correlation_has_its_known_standard_error():
    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    y = 0.6 * x + 0.8 * noise
    values = pseudo_values(lambda kept: np.corrcoef(x[kept], y[kept])[0, 1], len(x))
    assert values.mean() == pytest.approx(stats.pearsonr(x, y).statistic)
    assert stats.sem(values) == pytest.approx((1 - 0.6**2) / np.sqrt(len(x)), rel=0.2)


def test_nothing_to_go_on_gives_no_finding():
    assert difference(A[None], A[None], True).p == 1
    assert np.isnan(difference(A[None, :1], B[None, :1], True).p)
    assert np.isnan(mean_of(pseudo_values(lambda kept: None, 10)[None]).p)


def test_holm_on_a_textbook_case():
    adjusted = holm([0.01, 0.04, np.nan, 0.03, 0.005])
    assert adjusted == pytest.approx([0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True)
