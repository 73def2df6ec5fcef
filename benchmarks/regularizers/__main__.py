"""Trains the study of the regularizers into sweeps, for `benchmarks.results --study=FOLDER`.

python -m benchmarks.regularizers FOLDER --data_dir=DIR    # Ingests. It needs a full install.
python -m benchmarks.regularizers FOLDER --jobs=16         # Trains. JAX alone will do.

Finished runs are kept, so the second command resumes.
"""

import argparse
import concurrent.futures
import multiprocessing
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks.regularizers import plan
from benchmarks.regularizers.datasets import data_flags
from benchmarks.regularizers.jobs import Job, confirming_jobs, first_jobs
from benchmarks.regularizers.plan import Trial
from kmatch.pipelines.ingest import ingest
from kmatch.pipelines.train import train
from kmatch.planning.earlier_runs import settings_of
from kmatch.planning.plan import plan_run
from kmatch.storage.sweeps import is_complete


def run_job(job: Job) -> str:
    run, ingested, flags = job
    began = time.monotonic()
    if not run.has_started:
        shutil.rmtree(run.root, ignore_errors=True)
        # A linked lock would be one lock for all the runs, so that only one could train at a time.
        unshared = shutil.ignore_patterns(".lock")
        shutil.copytree(ingested.root, run.root, ignore=unshared, copy_function=os.link)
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
