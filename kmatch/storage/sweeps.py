"""The layout of a sweep, `SWEEP/<cell>/seed-<n>/`, and finding the finished runs in one."""

from pathlib import Path

from kmatch.errors import UserError
from kmatch.storage.artifacts import is_artifact
from kmatch.storage.run import Run

SEED_PREFIX = "seed-"


def run_of(sweep: Path, cell: str, seed: int) -> Run:
    return Run(sweep / cell / f"{SEED_PREFIX}{seed}")


def runs_in(sweep: Path) -> list[Run]:
    """Returns every run in a sweep's folder, finished or not."""
    return list(map(Run, sweep.glob(f"*/{SEED_PREFIX}*")))


def prepared_run(sweep: Path, fingerprint: str) -> Run:
    """Returns the hidden run that holds data and tokens for a sweep's runs to share."""
    return Run(sweep / ".prepared" / fingerprint[:16])


def is_complete(run: Run) -> bool:
    """Whether the run is trained, and evaluated on whichever of dev and test it has."""
    splits = run.held_out_splits
    return run.is_finished and all(is_artifact(run.evaluation_of(split)) for split in splits)


def find_cells(folder: Path) -> dict[str, list[Run]]:
    """Returns the finished runs in a run, a cell or a sweep: for each cell, a list by seed."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Pass a run, a sweep or one of its cells.")
    if runs := _finished_runs(folder):
        return {folder.resolve().name: runs}
    cells = sorted(path for path in folder.glob("[!.]*") if path.is_dir())
    if found := {cell.name: runs for cell in cells if (runs := _finished_runs(cell))}:
        return found
    raise UserError(f"{folder} holds no finished run. Pass a run, a sweep or one of its cells.")


def _finished_runs(folder: Path) -> list[Run]:
    seeds = sorted(folder.glob(f"{SEED_PREFIX}*"), key=lambda path: (len(path.name), path.name))
    return [run for run in map(Run, [folder, *seeds]) if is_complete(run)]
