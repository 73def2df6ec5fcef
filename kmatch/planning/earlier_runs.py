"""This module checks and inherits from the earlier runs that a new run builds on.

An earlier run is either the teacher in distillation, or the source of the starting weights.
"""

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
from kmatch.settings.matchers import MATCHERS
from kmatch.settings.run import Settings, names, select
from kmatch.settings.training import LossSettings
from kmatch.storage import artifacts
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Task, task_of

# A new run may change these, since no weight depends on them, other than those of a new head.
_CHANGEABLE = ("dropout", "max_length", "symmetric", "train_embeddings", "head")
_RUN_SETTINGS = ("teacher", "init_from")


def settings_of(typed: Mapping[str, Any], inherited: Mapping[str, Any] | None = None) -> Settings:
    """Returns a command's settings, as `Settings.of` does, with what a starting run hands down.

    A run that starts from an earlier one inherits its matcher, that matcher's settings, its
    learning rate and whether it blends. The earlier run's folder takes the place of the backbone
    or the embeddings.
    """
    inherited = inherited or {}
    learning = select(LossSettings, {**inherited, **typed})
    if not (earlier_runs(learning) and (start := learning.starting_run)):
        return Settings.of(typed, inherited)
    stored = Run.at(start).settings
    asked = Settings.of(typed, {"matcher": stored["matcher"], **inherited})
    kind = MATCHERS[stored["matcher"]]
    encoder = Run.at(start).checkpoint_notes["config"].get("encoder")
    if not kind.has_network:
        raise UserError(f"{start} has no network to start from. Train on all the pairs at once.")
    if not (encoder or learning.init_from):
        name = "student_size" if learning.student_size else "teacher_layers"
        raise UserError(f"`{name}` needs a bert or sbert teacher. {start} is {kind.name}.")

    model = {name: stored[name] for name in ("matcher", *names(kind)) if name in stored}
    source = {kind.source_setting: start}
    for name, value in asked.given.items():
        if name in model.keys() - _CHANGEABLE and value not in (stored[name], source.get(name)):
            raise UserError(
                f"`{name}={value}` differs from {start}, which has {stored[name]}. Remove it, or "
                "use a config without it."
            )
    if encoder:
        _require_within(encoder, asked)
    model.pop("head", None)  # The checkpoint records its head, and new labels may need another.
    kept = {"learning_rate": stored["learning_rate"], "blend": stored.get("blend", False)}
    values = {**model, **kept, **asked.given, **source}
    return dataclasses.replace(Settings.of({}, values), given=asked.given)


def earlier_runs(settings: LossSettings) -> dict[str, Run]:
    """Returns the runs that `teacher` and `init_from` name, keyed by the setting's name.

    Refuses a run whose training has not finished.
    """
    runs = {}
    for name in _RUN_SETTINGS:
        if folder := getattr(settings, name):
            runs[name] = run = Run.at(folder)
            if not run.is_finished:
                raise UserError(
                    f"`{name}={folder}` is not a finished run. Pass the folder that train printed."
                )
            run.require_model()
    return runs


def _require_within(encoder: dict[str, Any], settings: Settings) -> None:
    """Refuses `teacher_layers` or a `max_length` beyond those of the earlier run's transformer."""
    depth, most = encoder["num_layers"], encoder["max_positions"]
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
    """Returns a warning for each earlier run that was trained on this run's dev or test pairs.

    Such a leak inflates the metrics. The runs that the `earlier` ones built on are checked too.
    """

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
    """Returns the runs, their teachers and starting runs, those runs' own, and so on."""
    found = list(dict.fromkeys(Run(run.root.resolve()) for run in runs))
    for run in found:  # The loop also visits the runs that it appends.
        for folder in filter(None, map(run.settings.get, _RUN_SETTINGS)):
            if (parent := Run(Run.at(folder).root.resolve())).is_finished and parent not in found:
                found.append(parent)
    return found
