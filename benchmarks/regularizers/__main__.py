"""Trains the study of the regularizers into sweeps, which `benchmarks.results` then reads.

python -m benchmarks.regularizers FOLDER --data_dir=DIR    # Ingests. It needs a full install.
python -m benchmarks.regularizers FOLDER --jobs=16         # Trains. JAX alone will do.

Finished runs are kept, so the second command resumes.
"""

import argparse
import concurrent.futures
import multiprocessing
import os
import shutil
import statistics
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.regularizers import plan
from benchmarks.regularizers.datasets import data_flags
from benchmarks.regularizers.plan import Flags, Grid, Trial
from kmatch.pipelines.ingest import ingest
from kmatch.pipelines.train import train
from kmatch.planning.earlier_runs import settings_of
from kmatch.planning.plan import plan_run
from kmatch.storage.run import Run
from kmatch.storage.sweeps import is_complete, prepared_run, run_of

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


def confirming_jobs(folder: Path, trial: Trial) -> Iterator[Job]:
    def on_dev(variant: Flags) -> float:
        runs = (job_of(folder, trial, variant, seed)[0] for seed in trial.seeds)
        return statistics.mean(run.training_summary["best_value"] for run in runs)

    best = max(trial.variants, key=on_dev)
    return (job_of(folder, trial, best, seed) for seed in plan.FRESH_SEEDS)


def run_job(job: Job) -> str:
    run, ingested, flags = job
    began = time.monotonic()
    if not run.has_started:
        shutil.rmtree(run.root, ignore_errors=True)
        shutil.copytree(ingested.root, run.root, copy_function=os.link)
    train(plan_run(settings_of(flags), str(run.root)))
    return (
        f"{run.root}: {run.training_summary['best_value']:.4f} in {time.monotonic() - began:.0f} s"
    )


def run_all(jobs: Iterable[Job], pool: concurrent.futures.Executor) -> None:
    waiting = {job[0]: job for job in jobs if not is_complete(job[0])}
    for done in concurrent.futures.as_completed(pool.submit(run_job, j) for j in waiting.values()):
        print(done.exception() or done.result(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data_dir", type=Path, help="It has a folder for each dataset.")
    parser.add_argument("--parts", nargs="+", choices=plan.PLAN, default=list(plan.PLAN))
    parser.add_argument("--jobs", type=int, default=1, help="How many runs train at once.")
    options = parser.parse_args()
    folder, parts = options.folder.resolve(), [plan.PLAN[part] for part in options.parts]
    jobs = [job for grids in parts for job in first_jobs(folder, grids)]
    if options.data_dir:
        for ingested, flags in {ingested: flags for _, ingested, flags in jobs}.items():
            sweep = ingested.root.parents[1]
            data = data_flags(sweep.name, options.data_dir, sweep / ".files")
            ingest(plan_run(settings_of(flags | data), str(ingested.root)))
        return
    spawning = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(options.jobs, spawning) as pool:
        run_all(jobs, pool)
        trials = [grid for grids in parts for grid in grids if isinstance(grid, Trial)]
        run_all([job for trial in trials for job in confirming_jobs(folder, trial)], pool)


if __name__ == "__main__":
    main()
