"""The sweep stage: trains each cell of a grid with each seed, on data that is prepared once."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.evaluation.summaries import describe_evaluation
from kmatch.experiments.comparison import Comparison, compare
from kmatch.experiments.grid import PACE, Cell
from kmatch.experiments.processes import run_commands
from kmatch.experiments.seed_metrics import Measure
from kmatch.ingestion import summary
from kmatch.ingestion.sources import Source, find_source
from kmatch.planning.identity import changed_settings, model_identity
from kmatch.planning.preparation import check_against_task
from kmatch.storage import artifacts, outputs, results, run_files
from kmatch.storage.run import Run
from kmatch.storage.sweeps import is_complete, prepared_run, run_of, runs_in
from kmatch.tasks import task_of

# Gives the command that runs a stage with these settings.
StageCommand = Callable[[str, Mapping[str, Any]], list[str]]

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A set of runs in one folder: each cell, which is one choice of settings, with each seed."""

    folder: Path
    cells: Sequence[Cell]
    seeds: Sequence[int]

    @property
    def runs(self) -> dict[Run, tuple[Cell, int]]:
        """Each run with its cell and seed. Seeds go in turn, so a sweep cut short stays even."""
        return {
            run_of(self.folder, cell.name, seed): (cell, seed)
            for seed in self.seeds
            for cell in self.cells
        }

    def name_of(self, run: Run) -> str:
        return run.root.relative_to(self.folder).as_posix()

    def check(self) -> Source:
        """Returns the sweep's data, unless the folder has runs with other data or settings."""
        source = find_source(self.cells[0].settings.data)
        if Run(self.folder).has_data:
            raise UserError(f"{self.folder} is a single run. Pass another `sweep_dir`.")
        for run in runs_in(self.folder):
            if run.has_started and run.data_manifest["fingerprint"] != source.fingerprint:
                raise UserError(
                    f"{run.root} holds other data, or the same data read with other flags. Pass "
                    "its data flags, or another `sweep_dir`."
                )
        for run, (cell, seed) in self.runs.items():
            if run.has_started:
                wanted = model_identity(cell.settings) | {"seed": seed}
                for name in changed_settings(run, wanted):
                    raise UserError(
                        f"{run.root} was trained with another `{name}`. Delete it, or pass "
                        "another `sweep_dir`."
                    )
        return source

    def train(self, command: StageCommand, jobs: int) -> dict[Run, str]:
        """Trains whatever is not finished. Returns the runs that failed, each with the reason."""
        source, runs = self.check(), self.runs
        outputs.require_writable(self.folder, f"`sweep_dir={self.folder}`")
        waiting = [run for run in runs if not is_complete(run)]
        cells = {runs[run][0].name: runs[run][0] for run in waiting}
        prepared = {name: self._prepare(cell, source, command) for name, cell in cells.items()}
        log.info(f"{len(self.cells)} cells, {len(runs)} runs, {len(waiting)} of them to train.")
        failures: dict[Run, str] = {}

        def commands() -> Iterator[tuple[list[str], Path]]:
            for run in waiting:
                cell, seed = runs[run]
                try:
                    _share(prepared[cell.name], run)
                except UserError as error:
                    failures[run] = error.message
                    continue
                log.info(f"Training {self.name_of(run)}")
                pace = {name: v for name, v in cell.settings.given.items() if name in PACE}
                flags = {**cell.flags, **pace, "seed": seed, "run_dir": run.root}
                yield command("train", flags), run.sweep_log

        for run in filter(is_complete, runs):
            _show_in_tensorboard(run)
        with contextlib.closing(run_commands(commands(), min(jobs, len(waiting)))) as ends:
            for done, (log_file, failure) in enumerate(ends, 1):
                run = Run(log_file.parent)
                if failure:
                    failures[run] = failure
                    run.sweep_failure.write_text(failure + "\n", "utf-8")
                else:
                    _show_in_tensorboard(run)
                dev = run.evaluation_of("dev")
                outcome = f"failed: {failure}" if failure else describe_evaluation(dev)
                log.info(f"[{done}/{len(waiting)}] {self.name_of(run)} {outcome}")
        return failures

    def on_dev(self) -> Comparison | None:
        """Compares the cells' finished runs on dev, with the first cell as the baseline."""
        by_cell: dict[str, list[Run]] = {}
        for cell in self.cells:
            runs = (run_of(self.folder, cell.name, seed) for seed in sorted(self.seeds))
            if finished := list(filter(is_complete, runs)):
                by_cell[cell.name] = finished
        if not by_cell:
            return None
        first = next(iter(by_cell))
        return compare(by_cell, first, Measure.like(by_cell[first][0], "dev"))

    def _prepare(self, cell: Cell, source: Source, command: StageCommand) -> Run:
        """Returns a run with the cell's data and tokens, which cells with one tokenizer share."""
        settings, identity = cell.settings, model_identity(cell.settings)
        tokenizing = {name: identity.get(name) for name in settings.matcher.tokenizing}
        digest = artifacts.fingerprint(source.fingerprint, tokenizing)
        shared = prepared_run(self.folder, digest)
        if not artifacts.is_artifact(shared.tokens):
            # Ingest runs in its own process, so that this one never claims a GPU.
            flags = {**dataclasses.asdict(settings.data), **cell.flags, "run_dir": shared.root}
            shared.root.mkdir(parents=True, exist_ok=True)
            [(_, failure)] = run_commands([(command("ingest", flags), shared.sweep_log)], jobs=1)
            if failure:
                raise UserError(failure)
            log.info("%s", summary.describe(shared.data_summary))
        check_against_task(settings, task_of(shared))
        return shared


def _share(prepared: Run, run: Run) -> None:
    """Gives a run that has not started the prepared data and tokens."""
    with run_files.locked(run):
        run.sweep_failure.unlink(missing_ok=True)
        if not run.has_started:
            run_files.discard_replacement(run)
            for folder in (prepared.data, prepared.tokens):
                run_files.share_own_files(prepared, folder, run.replacement)
            run_files.accept_replacement(run)


def _show_in_tensorboard(run: Run) -> None:
    """Logs the best checkpoint's metrics on their own, since HParams shows only last values."""
    if (folder := run.best_events).exists():
        return
    from kmatch.storage.events import EventFile  # TensorBoard is slow to import.

    step = run.training_summary["best_step"]
    metrics = results.read_metrics(run.evaluation_of("dev"))
    with artifacts.whole(folder) as draft, contextlib.closing(EventFile(draft)) as events:
        events.scalars(step, {f"dev/{name}": v for name, v in results.fractions(metrics).items()})
