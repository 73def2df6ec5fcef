"""Compares one dataset's cells with their baselines, and puts the verdicts into words."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.results.digest import METRICS, Cell, baseline_of
from kmatch.metrics import significance

HELPED, HURT, LEVEL = "helped", "hurt", "made no measurable difference"
ONE_SEED, UNTESTED = "cannot be judged (one seed)", "was not tested"


class Finding(NamedTuple):
    """The result of comparing a cell with the same matcher without a regularizer."""

    cell: Cell
    test: significance.Estimate
    effect: str


def values_of(cell: Cell, part: str, name: str) -> list[float]:
    """Returns one figure, such as `map` of the part `test`, for each of the cell's seeds."""
    return [run[part].get(name, np.nan) for run in cell["runs"]]


def flags_of(settings: dict) -> str:
    return f"`{' '.join(f'--{name}={value}' for name, value in settings.items())}`"


def findings(cells: Sequence[Cell]) -> list[Finding]:
    """Tests each cell that has a baseline, with Holm's adjustment over all."""
    pairs = [(cell, plain) for cell in cells if (plain := baseline_of(cell, cells))]
    tests = [_stored_test(*pair) for pair in pairs]
    seeded = [min(len(one["runs"]) for one in pair) > 1 for pair in pairs]
    adjusted = significance.holm(np.where(seeded, [test.p for test in tests], np.nan).tolist())
    return [
        Finding(cell, test, effect_of(test.value, p) if has_seeds else ONE_SEED)
        for (cell, _), test, p, has_seeds in zip(pairs, tests, adjusted, seeded, strict=True)
    ]


def effect_of(change: float, p: float) -> str:
    if np.isnan(p):
        return UNTESTED
    return LEVEL if p >= significance.LEVEL else HELPED if change > 0 else HURT


def in_words(found: Sequence[tuple[str, float, str]]) -> str:
    """Sums up `(name, change, effect)` triples, as in "helped in `re2_wd` on SICK (+1.2)"."""
    parts = []
    for effect in (HELPED, HURT, LEVEL, ONE_SEED, UNTESTED):
        own = [f"{name} ({100 * change:+.1f})" for name, change, its in found if its == effect]
        where = ", ".join(own) if effect in (HELPED, HURT) else f"{len(own)} of {len(found)} cells"
        parts += [f"{effect} in {where}"] if own else []
    return "; it ".join(parts)


def _stored_test(cell: Cell, baseline: Cell) -> significance.Estimate:
    test = cell["against"].get(baseline["name"], {}).get(METRICS[cell["dataset"]][0], {})
    values = [test.get(field.name) for field in dataclasses.fields(significance.Estimate)]
    return significance.Estimate(*np.array(values, float))
