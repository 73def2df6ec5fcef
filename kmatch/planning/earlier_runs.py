"""What a run takes from an earlier one, as its teacher or its start, and whether the two fit."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.errors import UserError
from kmatch.formats.cells import folded
from kmatch.settings.matchers import MATCHERS, TransformerSettings
from kmatch.settings.run import Settings, names, select
from kmatch.settings.training import LossSettings
from kmatch.storage import artifacts
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Task, task_of

# The matcher's settings that no weight depends on, but for a new head's.
CHANGEABLE = ("dropout", "max_length", "symmetric", "train_embeddings", "head")
_FLAGS = ("teacher", "init_from")


def settings_of(typed: Mapping[str, Any], inherited: Mapping[str, Any] | None = None) -> Settings:
    """As `Settings.of`, but a starting run's matcher is the one that the flags must apply to."""
    inherited = inherited or {}
    learning = select(LossSettings, {**inherited, **typed})
    if earlier_runs(learning) and learning.starting_run:
        inherited = {"matcher": Run.at(learning.starting_run).settings["matcher"], **inherited}
    return Settings.of(typed, inherited)


def earlier_runs(settings: LossSettings) -> dict[str, Run]:
    """By flag."""
    runs = {}
    for flag in _FLAGS:
        if folder := getattr(settings, flag):
            runs[flag] = run = Run.at(folder)
            if not run.is_finished:
                raise UserError(
                    f"`{flag}={folder}` is not a finished run. Pass the folder that train printed."
                )
            run.require_model()
    return runs


def inherit_model(settings: Settings) -> Settings:
    """Takes the matcher and its rate from the starting run, which stands in for the backbone."""
    start = str(settings.training.starting_run)
    stored = Run.at(start).settings
    kind = MATCHERS[stored["matcher"]]
    is_transformer = issubclass(kind, TransformerSettings)
    if settings.training.teacher_layers and not is_transformer:
        raise UserError(f"`teacher_layers` needs a bert or sbert teacher. {start} is {kind.name}.")

    inherited = {name: stored[name] for name in ("matcher", *names(kind)) if name in stored}
    source = {"backbone" if is_transformer else "embeddings": start}
    for name, value in settings.given.items():
        if name in inherited.keys() - CHANGEABLE and value not in (stored[name], source.get(name)):
            raise UserError(
                f"`{name}={value}` differs from {start}, which has {stored[name]}. Remove it, or "
                "use a config without it."
            )
    if is_transformer:
        _require_within(artifacts.read_notes(Run.at(start).best_checkpoint), settings)
    inherited.pop("head", None)  # The checkpoint has it, unless new labels need another.
    given = {**inherited, "learning_rate": stored["learning_rate"], **settings.given, **source}
    return dataclasses.replace(Settings.of({}, given), given=settings.given)


def _require_within(notes: dict[str, Any], settings: Settings) -> None:
    depth, most = (notes["config"]["encoder"][name] for name in ("num_layers", "max_positions"))
    if not all(-depth <= layer < depth for layer in settings.training.kept_layers or ()):
        raise UserError(f"`teacher_layers` must be from 0 to {depth - 1}, or -1 for the last.")
    if settings.given.get("max_length", most) > most:
        raise UserError(f"`max_length` must be at most {most} for this model.")


def require_fitting_teacher(teacher: Run, task: Task) -> None:
    """Refuses a teacher whose logits do not mean what the student's will."""

    def described(t: Task) -> str:
        return f"{t.name} into {', '.join(t.classes)}" if isinstance(t, Classification) else t.name

    if not task.has_logits_like(theirs := task_of(teacher)):
        raise UserError(
            f"`teacher={teacher.root}` does {described(theirs)}, and this run does "
            f"{described(task)}. Train a teacher on the same labels."
        )


def leak_warnings(run: Run, earlier: Iterable[Run]) -> list[str]:
    """An earlier model that learnt from this run's dev or test pairs flatters its figures."""

    @functools.cache
    def hashes(folder: Path) -> np.ndarray:
        pairs = (hash(frozenset(map(folded, pair))) for pair in Pairs.open(folder))
        return np.unique(np.fromiter(pairs, np.int64))

    warnings = []
    for other, split in itertools.product(_with_ancestors(earlier), run.held_out_splits):
        held_out, is_taught = hashes(run.pairs_of(split)), artifacts.is_artifact(other.teaching)
        learnt = hashes(other.teaching if is_taught else other.pairs_of("train"))
        if seen := np.isin(held_out, learnt, assume_unique=True).sum():
            warnings.append(
                f"The run {other.root.name!r} was trained on {seen:,} of the {len(held_out):,} "
                f"distinct pairs in {split}, so the figures on {split} may be too high."
            )
    return warnings


def _with_ancestors(runs: Iterable[Run]) -> list[Run]:
    found = list(dict.fromkeys(Run(run.root.resolve()) for run in runs))
    for run in found:  # Grows meanwhile.
        for folder in filter(None, map(run.settings.get, _FLAGS)):
            if (parent := Run(Run.at(folder).root.resolve())).is_finished and parent not in found:
                found.append(parent)
    return found
