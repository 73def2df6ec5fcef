"""Keeps what the results page needs of the runs, as a line of JSON for each cell of a sweep.

It holds figures alone, and no text or label of the data.
"""

import dataclasses
import functools
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors

from kmatch.errors import UserError
from kmatch.experiments.comparison import compare
from kmatch.experiments.seed_metrics import Measure, Sample
from kmatch.metrics import significance
from kmatch.settings.regularizers import REGULARIZERS
from kmatch.settings.run import names
from kmatch.storage import artifacts, results
from kmatch.storage.run import Run
from kmatch.storage.sweeps import SEED_PREFIX, find_cells, is_complete

Cell = dict[str, Any]

# The papers' metrics. Verdicts go by the first.
METRICS = {
    "sick": ("accuracy",),
    "wikiqa": ("map", "mrr"),
    "trecqa": ("map", "mrr"),
    "quora": ("accuracy",),
    "snli": ("accuracy",),
    "scitail": ("accuracy", "f1"),
}
BUDGET = {"epochs", "max_steps", "eval_steps", "patience"}
_OF_REGULARIZERS = {name for group in REGULARIZERS.values() for name in names(group)}


def read(path: Path) -> list[Cell]:
    return list(map(json.loads, path.read_text("utf-8").splitlines())) if path.exists() else []


def write(path: Path, cells: Sequence[Cell]) -> None:
    with artifacts.whole(path) as draft:
        draft.write_text("".join(json.dumps(_rounded(cell)) + "\n" for cell in cells), "utf-8")


def seeds_of(cell: Cell) -> list[int]:
    return [run["seed"] for run in cell["runs"]]


def baseline_of(cell: Cell, cells: Sequence[Cell]) -> Cell | None:
    """Returns the cell that is the same but for having no regularizer, if there is one."""
    own = cell["settings"]
    common = {name: value for name, value in own.items() if name not in _OF_REGULARIZERS}
    wanted = common | {"regularizer": "none"}
    alike = (c for c in cells if c["sweep"] == cell["sweep"] and c["settings"] == wanted != own)
    return next(alike, None)


def updated(stored: Sequence[Cell], folder: Path) -> list[Cell]:
    """Adds the sweeps in `folder`. A stored cell is replaced only if all its seeds are there."""
    sweeps = {run.parents[1] for run in folder.glob(f"*/*/{SEED_PREFIX}*") if is_complete(Run(run))}
    if not sweeps:
        raise UserError(f"{folder} has no finished run in <dataset>/<cell>/{SEED_PREFIX}<n>.")
    cells = {(cell["sweep"], cell["name"]): dict(cell) for cell in stored}
    present = {}
    for sweep in sorted(sweeps):
        found = find_cells(sweep)
        first = next(iter(found))
        compare(found, first, Measure.like(found[first][0], "dev"))  # Refuses unlike runs.
        for name, runs in found.items():
            key, cell = (sweep.name, name), _rounded(_cell(sweep.name, name, tuple(runs)))
            if any(c["sweep"] == sweep.name and c["data"] != cell["data"] for c in stored):
                raise UserError(
                    f"{sweep} has other data than its lines in the digest. Delete them."
                )
            if key not in cells or set(seeds_of(cells[key])) <= set(seeds_of(cell)):
                cell["against"] = cells.get(key, {}).get("against", {})
                cells[key], present[key] = cell, tuple(runs)

    ordered = [cells[key] for key in sorted(cells)]
    for cell in ordered:
        known, cell["against"] = cell["against"], {}
        if other := baseline_of(cell, ordered):
            compared = _fingerprint(cell, other)
            own, others = (present.get((c["sweep"], c["name"])) for c in (cell, other))
            if own and others:
                tests = {
                    metric: dataclasses.asdict(
                        cautious(_sample(own, metric), _sample(others, metric))
                    )
                    for metric in METRICS[cell["dataset"]]
                }
                cell["against"][other["name"]] = {"runs": compared, **tests}
            elif known.get(other["name"], {}).get("runs") == compared:
                cell["against"][other["name"]] = known[other["name"]]
    _sample.cache_clear()
    return ordered


def cautious(sample: Sample, baseline: Sample) -> significance.Estimate:
    """Returns the wider of two tests, with and without seeds, since seeds can agree by luck."""
    means = (one.values.mean(axis=0, keepdims=True) for one in (sample, baseline))
    both = sample.minus(baseline), significance.difference(*means, same_seeds=True)
    return max(both, key=lambda test: test.high - test.low)


def _fingerprint(*cells: Cell) -> str:
    """Hashes the cells' figures except speed, so that an exact rerun keeps its stored tests."""
    runs = [[run | {"pairs_per_second": None} for run in cell["runs"]] for cell in cells]
    return artifacts.fingerprint(*runs)[:12]


def _cell(sweep: str, name: str, runs: tuple[Run, ...]) -> Cell:
    first, settings = runs[0], runs[0].settings
    data = first.data_manifest["settings"]
    dataset, is_cleaned = data["dataset"], "clean" in (data["dataset_variant"] or "")
    splits = first.data_summary["splits"]
    if dataset not in METRICS or is_cleaned or "test" not in splits:
        raise UserError(f"{first.root} is not on one of the papers' datasets, with its test set.")
    changed = {flag: settings[flag] for flag in re.findall(r",(\w+)=", name)}
    for flag in changed.keys() & {"embeddings", "backbone"}:
        if Path(changed[flag]).is_absolute():  # A local path is of no use to a reader.
            changed[flag] = Path(changed[flag]).name
    means = {
        metric: significance.mean_of(_sample(runs, metric).values) for metric in METRICS[dataset]
    }
    return {
        "sweep": sweep,
        "name": name,
        "settings": {n: settings[n] for n in ("matcher", "regularizer")} | changed,
        "dataset": dataset,
        "data": first.data_manifest["fingerprint"][:12],
        "pairs": {split: summary["pairs"] for split, summary in splits.items()},
        "batch_size": settings["batch_size"],
        "weights": _weights(first),
        "runs": list(map(_run, runs)),
        "intervals": {metric: [mean.low, mean.high] for metric, mean in means.items()},
    }


def _run(run: Run) -> dict[str, Any]:
    summary = run.training_summary
    points = {point["step"]: point for point in artifacts.read_json(run.history)["points"]}
    return {
        "seed": run.settings["seed"],
        **{name: summary[name] for name in ("best_step", "precision", "pairs_per_second")},
        **{
            split: results.fractions(results.read_metrics(run.evaluation_of(split)))
            for split in ("dev", "test")
        },
        "separation": points[summary["best_step"]]["separation"],
    }


@functools.cache
def _sample(runs: tuple[Run, ...], metric: str) -> Sample:
    return Measure.like(runs[0], "test", metric).sample(runs)


def _weights(run: Run) -> int:
    """Counts the weights as DDR-Match does, without a word matcher's embedding table."""
    with safetensors.safe_open(run.best_checkpoint, "numpy") as file:
        sizes = {name: math.prod(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    table = sizes["token_embedding/embeddings"] if "embeddings" in run.settings else 0
    return sum(sizes.values()) - table


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value
