"""Compares each run of `benchmarks.regularizers` with no regularizer, and words the results."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.regularizers import plan
from benchmarks.regularizers.jobs import best_on_dev, job_of
from benchmarks.results import findings
from benchmarks.results.digest import cautious
from kmatch.experiments import tables
from kmatch.experiments.seed_metrics import Measure
from kmatch.metrics import significance
from kmatch.storage import artifacts
from kmatch.storage.run import Run
from kmatch.storage.sweeps import is_complete

Comparison = dict[str, Any]


class Part(NamedTuple):
    """A part of the plan, as the page shows it."""

    heading: str
    name: str  # For the list of what was not run.
    about: str = ""
    split: str = "test"


PARTS = {
    "default": Part("At the default strength", "the default strength"),
    "shares": Part(
        "At each strength, on dev",
        "the choice of a strength",
        "These figures are on dev, since they choose the default share.",
        split="dev",
    ),
    "tables": Part("On other data", "the default strength on other data"),
    "recipes": Part(
        "The authors' recipe, and a fixed weight",
        "the authors' recipe",
        "Rows that end in `_authors` have [that recipe's flags](models.md#the-authors-recipe), on\n"
        "our default sizes.",
    ),
    "gaps": Part(
        "Where the two sides differ",
        "the settings whose two sides differ",
        "`stsb-en-de` pairs English with German under an English encoder, and `cranfield`\n"
        "(Cleverdon 1967) short queries with abstracts. `wikiqa-300` has 300 labels, and the\n"
        "distance is also taken over its other pairs. With one seed, each distance was tried at\n"
        "shares of 0.03 and 0.3 on dev. The best was then trained with fresh seeds.",
    ),
}
_DISTANCES = ("energy", "wasserstein")


def updated(stored: Sequence[Comparison], folder: Path) -> list[Comparison]:
    """Adds or replaces each comparison that has two or more finished seeds in `folder`."""
    found = {(each["part"], each["dataset"], each["name"]): each for each in stored}
    for part in PARTS:
        for grid in plan.PLAN[part]:
            variants, seeds = [each for each in grid.variants if each != plan.NONE], grid.seeds
            if isinstance(grid, plan.Trial):
                variants, seeds = list(filter(None, [best_on_dev(folder, grid)])), plan.FRESH_SEEDS
            for variant in variants:
                both = (
                    [job_of(folder, grid, v, seed)[0] for v in (plan.NONE, variant)]
                    for seed in seeds
                )
                pairs = [pair for pair in both if all(map(is_complete, pair))]
                if len(pairs) > 1:
                    own = {"part": part, "dataset": grid.dataset, "name": _name(grid, variant)}
                    compared = _compared(*zip(*pairs, strict=True), PARTS[part].split)
                    found[tuple(own.values())] = own | compared
    return list(found.values())


def _name(grid: plan.Grid, variant: plan.Flags) -> str:
    name = f"{grid.common['matcher']}_{variant['regularizer']}"
    strength = (
        f",{n}={variant[n]}" for n in ("regularizer_share", "regularizer_weight") if n in variant
    )
    return f"{name}_authors" if variant == plan.AUTHORS else name + "".join(strength)


def _compared(plain: Sequence[Run], regularized: Sequence[Run], split: str) -> Comparison:
    def mean_distance(runs: Sequence[Run], name: str) -> float:
        return statistics.mean(
            point["separation"][name]
            for run in runs
            for point in artifacts.read_json(run.history)["points"]
            if point["step"] == run.training_summary["best_step"]
        )

    measure = Measure.like(plain[0], split)
    baseline, sample = measure.sample(plain), measure.sample(regularized)
    return {
        "metric": measure.metric,
        "seeds": sample.seeds,
        "device": plain[0].training_summary["device"],
        "none": float(baseline.values.mean()),
        **dataclasses.asdict(cautious(sample, baseline)),
        **{
            name: [mean_distance(runs, name) for runs in (plain, regularized)]
            for name in _DISTANCES
        },
    }


def summary(comparisons: Sequence[Comparison]) -> list[str]:
    """Returns a sentence or two on each part that was run."""
    lines = []
    for part, own in _by_part(comparisons):
        named = [
            (f"`{each['name']}` on `{each['dataset']}`", each["value"], effect)
            for each, effect in own
        ]
        lines.append(f"**{PARTS[part].heading}:** the regularizer {findings.in_words(named)}.")
        if part == "default":
            lines[-1] += f" The mean change was {_mean_changes([each for each, _ in own])}."
    return lines


def _mean_changes(comparisons: Sequence[Comparison]) -> str:
    """Words how each distance changed the metric and the sides' energy distance, over the cells."""
    words = []
    for name in plan.DISTANCES:
        if own := [each for each in comparisons if each["name"].endswith(name)]:
            points = 100 * statistics.mean(each["value"] for each in own)
            energy = statistics.mean(each["energy"][1] / each["energy"][0] - 1 for each in own)
            words.append(f"{points:+.1f} with `{name}` ({energy:+.0%} in energy distance)")
    return ", ".join(words)


def sections(comparisons: Sequence[Comparison]) -> Iterator[str]:
    header = ["data", "cell", "seeds", "none", "change", "95% interval", "energy", "Wasserstein"]
    for part, own in _by_part(comparisons):
        rows = [
            [
                f"`{each['dataset']}`, {each['metric']}",
                f"`{each['name']}`",
                f"{len(each['seeds'])}, {each['device']}",
                f"{100 * each['none']:.1f}",
                f"{100 * each['value']:+.1f}" + "†" * (effect != findings.LEVEL),
                f"{100 * each['low']:+.1f} to {100 * each['high']:+.1f}",
                "{:.3f} → {:.3f}".format(*each["energy"]),
                "{:.3g} → {:.3g}".format(*each["wasserstein"]),
            ]
            for each, effect in own
        ]
        heading, _, about, _ = PARTS[part]
        yield from filter(None, [f"### {heading}", about, tables.markdown([header, *rows])])


def not_run(comparisons: Sequence[Comparison]) -> list[str]:
    """Names each part of the plan that has no comparison, and the cells that the others lack."""
    names = []
    for part, (_, name, *_) in PARTS.items():
        own = [each for each in comparisons if each["part"] == part]
        lacking = [cells for grid in plan.PLAN[part] if (cells := _lacking(grid, own))]
        if not own:
            names.append(name)
        elif lacking:
            names.append(f"{name} for {' and '.join(lacking)}")
    return names


def _lacking(grid: plan.Grid, comparisons: Sequence[Comparison]) -> str | None:
    """Says which of the grid's cells have no comparison, if any."""
    done = {each["name"] for each in comparisons if each["dataset"] == grid.dataset}
    planned = {_name(grid, variant) for variant in grid.variants if variant != plan.NONE}
    cells = f"`{grid.common['matcher']}` on `{grid.dataset}`"
    if done.isdisjoint(planned):
        return cells
    if isinstance(grid, plan.Trial) or done >= planned:  # A trial compares only its best.
        return None
    return f"{len(planned - done)} of the {len(planned)} cells of {cells}"


def _by_part(
    comparisons: Sequence[Comparison],
) -> Iterator[tuple[str, list[tuple[Comparison, str]]]]:
    """Yields each part's comparisons with their effects, under Holm's adjustment in the part."""
    for part in PARTS:
        if own := [each for each in comparisons if each["part"] == part]:
            adjusted = significance.holm([each["p"] for each in own])
            yield (
                part,
                [
                    (c, findings.effect_of(c["value"], p))
                    for c, p in zip(own, adjusted, strict=True)
                ],
            )
