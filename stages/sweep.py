"""Trains a grid of settings with several seeds, and chooses among them on dev.

    kmatch sweep --train_file=pairs.csv --vary=regularizer=none,wd --seeds=0,1,2 \\
        --sweep_dir=runs/sweep

Each combination of the varied values is a cell. Any other flag of train holds for every cell whose
model it applies to.
"""

import shlex
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.experiments.comparison import winner
from kmatch.experiments.grid import Grid, cells_of
from kmatch.pipelines.sweep import Sweep
from kmatch.settings import run
from kmatch.settings.experiments import SweepSettings
from kmatch.settings.options import Options
from kmatch.storage.sweeps import is_complete
from stages.cli.command_line import Arguments, parse
from stages.cli.runner import command, run_stage
from stages.cli.spelling import as_flags

GROUPS: tuple[type[Options], ...] = (SweepSettings, *run.GROUPS)


def grid_from(arguments: Arguments) -> Grid:
    """Returns the grid to train. A setting that is typed replaces a config's, varied or not."""
    typed = arguments.typed.keys() - run.names(SweepSettings)
    own = dict(map(_axis, arguments.repeated.get("vary", ())))
    for name in sorted(typed & own.keys()):
        raise UserError(f"Pass either --{name} or --vary={name}, not both.")
    if len(own) < len(arguments.repeated.get("vary", ())):
        raise UserError("--vary names a setting twice. List its values once, with commas.")
    axes = dict(map(_axis, arguments.values.get("vary", ()))) | own
    varied = {name: values for name, values in axes.items() if name not in typed}
    return Grid(arguments.values, varied, frozenset(typed | own.keys()))


def _axis(text: str) -> tuple[str, list[Any]]:
    """Parses one --vary into the setting's name and its values. None stands for its default."""
    name, _, listed = text.partition("=")
    words = [word.strip() for word in listed.split(",")]
    if not all(words) or name == "flagfile":
        raise UserError(f"--vary must be like regularizer=none,wd. Received: {text!r}.")
    if name not in run.defaults():
        parse([f"--{name}={words[0]}"], run.GROUPS)  # Suggests the nearest name.
        raise UserError(f"--vary must name a flag of training. Received: {name!r}.")
    return name, [
        None if word == "default" else parse([f"--{name}={word}"], run.GROUPS).values[name]
        for word in words
    ]


def _flags(values: Mapping[str, Any]) -> list[str]:
    return [
        f"--{name}={one}"
        for name, value in values.items()
        for one in (value if isinstance(value, tuple) else [value])
        if one is not None
    ]


def _stage_command(stage: str, values: Mapping[str, Any]) -> list[str]:
    return [sys.executable, "-m", f"stages.{stage}", *_flags(values)]


def main(arguments: Arguments) -> None:
    settings = run.select(SweepSettings, arguments.values)
    folder = Path(settings.sweep_dir).expanduser()
    sweep = Sweep(folder, cells_of(grid_from(arguments), folder), settings.seed_list)
    if settings.dry_run:
        sweep.check()
        for one in sweep.runs:
            print(sweep.name_of(one), "is finished" if is_complete(one) else "is to be trained")
        return

    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # It stops the runs too.
    try:
        failures = sweep.train(_stage_command, settings.jobs)
    finally:
        signal.signal(signal.SIGTERM, usual)

    if comparison := sweep.on_dev():
        print(f"\n{comparison.plain()}\n")
        best = winner({name: sample.by_seed for name, sample in comparison.samples.items()})
        for cell in sweep.cells:
            if cell.name == best:
                print(f"Best on dev: {shlex.join(_flags(cell.flags))}")
        print(f"For each cell's curves: {command('report', run_dir=folder)}")
        print(f"Next: {command('compare', run_dir=folder, baseline=comparison.baseline)}")
    for failed, reason in failures.items():
        print(f"{sweep.name_of(failed)} failed: {as_flags(reason)}")
    if failures:
        raise UserError(
            f"{len(failures)} of {len(sweep.runs)} runs failed: see the log.txt in their folders. "
            "The same command tries them again."
        )


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
