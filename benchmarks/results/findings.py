"""Compares one dataset's cells with their baselines, and puts the verdicts into words."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from benchmarks.results.digest import METRICS, Cell, baselines_of, seeds_of
from kmatch.experiments import tables
from kmatch.experiments.seed_metrics import Sample
from kmatch.metrics import significance

HELPED, HURT, LEVEL = "helped", "hurt", "made no measurable difference"
FELL, ROSE, STAYED = "fell", "rose", "did not measurably change"
ONE_SEED, UNTESTED = "cannot be judged (one seed)", "was not tested"
_MOST_NAMED = 3  # Beyond this many, cells with no change are counted and not named.


@dataclasses.dataclass(frozen=True)
class Finding:
    """The result of comparing a cell with its baseline."""

    cell: Cell
    baseline: Cell
    test: significance.Estimate
    adjusted_p: float
    effect: str
    distance: str


def values_of(cell: Cell, part: str, name: str) -> list[float]:
    """Returns one figure, such as `map` of the part `test`, for each of the cell's seeds."""
    return [run[part].get(name, np.nan) for run in cell["runs"]]


def flags_of(settings: dict) -> str:
    return f"`{' '.join(f'--{name}={value}' for name, value in settings.items())}`"


def findings(cells: Sequence[Cell], kind: str) -> list[Finding]:
    """Tests each cell that has a baseline of this `kind`, with Holm's adjustment over all."""
    pairs = [(cell, found[kind]) for cell in cells if kind in (found := baselines_of(cell, cells))]
    tests = [_stored_test(*pair) for pair in pairs]
    moves = [_distances(cell).minus(_distances(baseline)) for cell, baseline in pairs]
    seeded = [min(len(one["runs"]) for one in pair) > 1 for pair in pairs]
    test_ps, move_ps = (
        significance.holm(np.where(seeded, [one.p for one in family], np.nan).tolist())
        for family in (tests, moves)
    )
    return [
        Finding(
            *pair,
            tests[n],
            test_ps[n],
            _word(tests[n].value, test_ps[n], HELPED, HURT, LEVEL) if seeded[n] else ONE_SEED,
            _word(moves[n].value, move_ps[n], ROSE, FELL, STAYED) if seeded[n] else ONE_SEED,
        )
        for n, pair in enumerate(pairs)
    ]


def in_words(found: Sequence[Finding]) -> str:
    """Returns sentences such as "The regularizer helped in `re2_wd` (+1.2)." """
    lower = sum(_distance(one.cell) < _distance(one.baseline) for one in found)
    moves = _verdicts(found, [one.distance for one in found], (FELL, ROSE, STAYED))
    return (
        f"The regularizer {effects(found)}. The distance {moves}. "
        f"Significant or not, it was lower in {lower} of {len(found)}."
    )


def effects(found: Sequence[Finding]) -> str:
    return _verdicts(found, [one.effect for one in found], (HELPED, HURT, LEVEL))


def table(found: Sequence[Finding], with_distances: bool = True) -> str:
    """Returns the findings in Markdown. A verdict is blank where no change was measurable."""
    header = ["cell", "beside", "difference", "95% interval", "p", "adjusted p", "verdict"]
    rows = [[*header, "energy", "Wasserstein", "the distance"]]
    for one in found:
        test, pair = one.test, (one.baseline, one.cell)
        figures = [f"{100 * test.value:+.2f}", f"{100 * test.low:+.2f} to {100 * test.high:+.2f}"]
        rows.append(
            [
                _label(one.cell, found),
                _label(one.baseline, found),
                *("" if "nan" in figure else figure for figure in figures),
                tables.p_text(test.p),
                tables.p_text(one.adjusted_p),
                "" if one.effect == LEVEL else one.effect,
                " → ".join(f"{_distance(cell):.3f}" for cell in pair),
                " → ".join(f"{_distance(cell, 'wasserstein'):.3g}" for cell in pair),
                "" if one.distance == STAYED else one.distance,
            ]
        )
    return tables.markdown(rows if with_distances else [row[: len(header)] for row in rows])


def _verdicts(found: Sequence[Finding], verdicts: Sequence[str], words: Sequence[str]) -> str:
    """Says which cells got each verdict in `words`, of which the first two mean a change."""
    parts = []
    for word in (*words, ONE_SEED, UNTESTED):
        own = [one for one, verdict in zip(found, verdicts, strict=True) if verdict == word]
        cells = [_label(one.cell, found) for one in own]
        if word in (HELPED, HURT):
            cells = [f"{_label(one.cell, found)} ({100 * one.test.value:+.1f})" for one in own]
        elif len(own) == len(found) > 1:
            cells = [f"{'all' if word in words[:2] else 'any of the'} {len(found)} cells"]
        elif len(own) > _MOST_NAMED and word not in words[:2]:
            cells = [f"{len(own)} of the {len(found)} cells"]
        parts += [f"{word} in {', '.join(cells)}"] if cells else []
    return "; it ".join(parts)


def _label(cell: Cell, found: Sequence[Finding]) -> str:
    """Returns the cell's name, without the flags that all these cells and baselines share."""
    flags = (set(c["name"].split(",")[1:]) for one in found for c in (one.cell, one.baseline))
    shared = set.intersection(*flags)
    return f"`{','.join(part for part in cell['name'].split(',') if part not in shared)}`"


def _stored_test(cell: Cell, baseline: Cell) -> significance.Estimate:
    test = cell["against"].get(baseline["name"], {}).get(METRICS[cell["dataset"]][0], {})
    values = [test.get(field.name) for field in dataclasses.fields(significance.Estimate)]
    return significance.Estimate(*np.array(values, float))


def _distances(cell: Cell) -> Sample:
    return Sample(seeds_of(cell), np.array(values_of(cell, "separation", "energy"))[:, None])


def _distance(cell: Cell, name: str = "energy") -> float:
    return float(np.mean(values_of(cell, "separation", name)))


def _word(change: float, p: float, up: str, down: str, level: str) -> str:
    if np.isnan(p):
        return UNTESTED
    return level if p >= significance.LEVEL else up if change > 0 else down
