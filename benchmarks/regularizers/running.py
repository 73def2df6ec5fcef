"""Trains the study's runs.

This code is kept out of `__main__`, from which a spawned worker could not import it.
"""

import concurrent.futures
import os
import shutil
import time
from collections.abc import Iterable

from benchmarks.regularizers.jobs import Job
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


def run_all(jobs: Iterable[Job], pool: concurrent.futures.Executor) -> int:
    """Trains the runs that are not complete, and returns how many of them failed."""
    waiting = {job[0]: job for job in jobs if not is_complete(job[0])}
    futures = [pool.submit(run_job, job) for job in waiting.values()]
    for done in concurrent.futures.as_completed(futures):
        print(done.exception() or done.result(), flush=True)
    return sum(done.exception() is not None for done in futures)
