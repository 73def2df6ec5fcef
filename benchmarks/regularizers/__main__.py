"""Trains the study of the regularizers into sweeps, for `benchmarks.results --study=FOLDER`.

python -m benchmarks.regularizers FOLDER --data_dir=DIR    # Ingests. It needs a full install.
python -m benchmarks.regularizers FOLDER --jobs=16         # Trains. JAX alone will do.

Finished runs are kept, so the second command resumes.
"""

import argparse
import concurrent.futures
import multiprocessing
import sys
from pathlib import Path

from benchmarks.regularizers import plan
from benchmarks.regularizers.datasets import data_flags
from benchmarks.regularizers.jobs import confirming_jobs, first_jobs
from benchmarks.regularizers.plan import Trial
from benchmarks.regularizers.running import run_all
from kmatch.pipelines.ingest import ingest
from kmatch.planning.earlier_runs import settings_of
from kmatch.planning.plan import plan_run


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
        failed = run_all(jobs, pool)
        trials = [grid for grids in parts for grid in grids if isinstance(grid, Trial)]
        failed += run_all([job for each in trials for job in confirming_jobs(folder, each)], pool)
    if failed:
        sys.exit(f"{failed} runs failed.")


if __name__ == "__main__":
    main()
