"""Turns the plan into runs, each with its folder and its flags."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.regularizers import plan
from benchmarks.regularizers.plan import Flags, Grid, Trial
from kmatch.storage.run import Run
from kmatch.storage.sweeps import prepared_run, run_of

Job = tuple[Run, Run, Flags]  # The run to train, the ingested run that it starts as, and its flags.


def job_of(folder: Path, grid: Grid, variant: Flags, seed: int) -> Job:
    """Places the run where `kmatch sweep` would."""
    sweep, flags = folder / grid.dataset, grid.common | variant
    changed = (f"{n}={flags[n]}" for n in sorted(flags.keys() - {"matcher", "regularizer"}))
    name = "{matcher}_{regularizer}".format(**flags).removesuffix("_none")
    run = run_of(sweep, ",".join([name, *changed]), seed)
    kind = "subwords" if flags["matcher"] == "sbert" else "words"
    if isinstance(grid, Trial) and grid.regularized and variant != plan.NONE:
        flags |= {flag: str(sweep / ".files" / file) for flag, file in grid.regularized.items()}
        kind = "unlabelled"
    return run, prepared_run(sweep, kind), flags | {"seed": seed}


def first_jobs(folder: Path, grids: list[Grid]) -> Iterator[Job]:
    """Yields the runs that depend on no choice. Seeds go in turn, so a study cut short is even."""
    for turn in range(max(len(grid.seeds) for grid in grids)):
        for grid in (grid for grid in grids if turn < len(grid.seeds)):
            yield from (job_of(folder, grid, each, grid.seeds[turn]) for each in grid.variants)
    for trial in (grid for grid in grids if isinstance(grid, Trial)):
        yield from (job_of(folder, trial, plan.NONE, seed) for seed in plan.FRESH_SEEDS)


def best_on_dev(folder: Path, trial: Trial) -> Flags | None:
    """Returns the trial's best variant, or None until all of them have been screened."""
    runs = [
        [job_of(folder, trial, each, seed)[0] for seed in trial.seeds] for each in trial.variants
    ]
    if not all(run.is_finished for own in runs for run in own):
        return None
    means = [statistics.mean(run.training_summary["best_value"] for run in own) for own in runs]
    return trial.variants[means.index(max(means))]


def confirming_jobs(folder: Path, trial: Trial) -> list[Job]:
    best = best_on_dev(folder, trial)
    return [job_of(folder, trial, best, seed) for seed in plan.FRESH_SEEDS] if best else []
