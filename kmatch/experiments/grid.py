"""Expands the settings to vary into a sweep's cells, each named after what sets it apart."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kmatch.errors import UserError
from kmatch.planning.earlier_runs import settings_of
from kmatch.planning.identity import model_identity
from kmatch.planning.plan import plan_run
from kmatch.settings.data import DataSettings
from kmatch.settings.run import LOCATIONS, Settings, defaults, names
from kmatch.settings.training import TEACHING, DeviceSettings
from kmatch.storage import artifacts
from kmatch.storage.sweeps import runs_in

PACE = ("checkpoint_seconds", *names(DeviceSettings))  # These change speed, not the model.
MOST_CELLS = 1000
LONGEST_NAME = 200  # File systems allow 255 bytes.


@dataclasses.dataclass(frozen=True)
class Grid:
    """The settings that all cells share, and the values to try of the others."""

    fixed: Mapping[str, Any]
    varied: Mapping[str, Sequence[Any]]  # A value of None leaves the setting to its default.
    typed: frozenset[str] = frozenset()  # A typed setting must apply to some cell.


@dataclasses.dataclass(frozen=True)
class Cell:
    """One choice of settings, which a sweep trains once with each seed."""

    name: str
    settings: Settings
    flags: dict[str, Any]  # The matcher, the regularizer and what differs from their defaults.


def cells_of(grid: Grid, sweep: Path) -> list[Cell]:
    """Returns every distinct cell. A setting that a cell's model has no use for is dropped."""
    if "seed" in grid.typed | grid.varied.keys():
        raise UserError("A sweep takes its seeds from `seeds`, as in `seeds=0,1,2`.")
    for name in sorted(grid.varied.keys() & {*names(DataSettings), *PACE}):
        raise UserError(f"`vary={name}` does not change the model. Run a sweep for each value.")
    if (count := math.prod(map(len, grid.varied.values()))) > MOST_CELLS:
        raise UserError(f"This grid has {count:,} cells, over {MOST_CELLS:,}. Vary fewer values.")

    if grid.fixed.get("workers", 1) > 1:
        raise UserError("A sweep runs on one machine. Remove `workers`.")

    cells: dict[str, Cell] = {}
    for point in itertools.product(*grid.varied.values()):
        values = {**grid.fixed, **dict(zip(grid.varied, point, strict=True)), "seed": None}
        if "teacher" in grid.varied and not values["teacher"]:
            values |= dict.fromkeys(TEACHING)
        is_plain = not values.get("teacher") and values.get("regularizer") in (None, "none")
        if is_plain and grid.varied.keys() & {"teacher", "regularizer"}:
            values["unlabelled_file"] = None
        if "loss" in grid.varied and values["loss"] in (None, "pointwise"):
            values["list_size"] = None
        cell = _cell({name: value for name, value in values.items() if value is not None}, sweep)
        cells.setdefault(cell.name, cell)

    used = {name for cell in cells.values() for name in cell.settings.flat()}
    for name in sorted(grid.typed - used - {*names(DataSettings), *PACE}):
        raise UserError(f"`{name}` applies to no model of this sweep. Remove it.")
    return list(cells.values())


def _cell(values: dict[str, Any], sweep: Path) -> Cell:
    """Resolves one combination of values, and names it by those that differ from the defaults."""
    settings = _completed(values, sweep)
    chosen = settings.flat()
    model = {name: chosen[name] for name in ("matcher", "regularizer")}
    # Some defaults depend on what the model starts from, so they are taken with that.
    origin = ["init_from", "teacher", "teacher_layers", "student_size"]
    origin = origin if settings.training.starting_run else ["backbone"]
    start = {name: chosen.get(name) for name in origin}
    plain = _completed(model | start, sweep).flat() | {name: defaults()[name] for name in start}
    identity = model_identity(settings)
    changed = {n: chosen[n] for n in sorted(identity.keys() & values) if chosen[n] != plain[n]}

    parts = [f"{name}={_safe(str(value), identity[name])}" for name, value in changed.items()]
    name = ",".join([settings.name, *parts])
    if len(name) > LONGEST_NAME:
        name = f"{name[: LONGEST_NAME - 9]}-{artifacts.fingerprint(name)[:8]}"
    if kept := _former_defaults(sweep, name, values, chosen):
        settings = _completed(values | kept, sweep)
    return Cell(name, settings, model | changed | kept)


def _former_defaults(
    sweep: Path, name: str, values: Mapping[str, Any], chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the defaults that have changed since the cell's first run, which it keeps."""
    started = (one for one in runs_in(sweep) if one.root.parent.name == name and one.has_started)
    stored = run.settings if (run := next(started, None)) else {}
    left_out = stored.keys() - values.keys() - {"seed", *LOCATIONS}
    return {n: stored[n] for n in left_out if stored[n] not in (None, chosen.get(n))}


def _completed(values: dict[str, Any], sweep: Path) -> Settings:
    return plan_run(settings_of({}, values), str(sweep)).settings


def _safe(text: str, identity: Any) -> str:
    """Returns `text` if it can be part of a folder's name, or else its end and a digest."""
    if re.fullmatch(r"[\w.+-]{1,32}", text, re.ASCII):
        return text
    end = re.sub(r"[^\w.+-]", "_", Path(text).name, flags=re.ASCII)[-24:]
    return f"{end}-{artifacts.fingerprint(identity)[:8]}"
