"""What a run takes from an earlier one, as its teacher or its start, and whether the two fit."""

import dataclasses
import logging
from pathlib import Path

from kmatch import artifacts
from kmatch.artifacts import Run
from kmatch.data.cells import folded
from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.data.sources import find_files
from kmatch.errors import UserError
from kmatch.settings.matchers import MATCHERS, TransformerSettings
from kmatch.settings.run import Settings, names

# The matcher's settings that no weight depends on, but for a new head's.
CHANGEABLE = ("dropout", "max_length", "symmetric", "train_embeddings", "head")

log = logging.getLogger(__name__)


def earlier_runs(settings: Settings) -> dict[str, Run]:
    """By flag."""
    runs = {}
    for flag in ("teacher", "init_from"):
        if folder := getattr(settings.training, flag):
            runs[flag] = run = Run.at(folder)
            if not run.is_finished:
                raise UserError(
                    f"--{flag}={folder} is not a finished run. Pass the folder that train printed."
                )
            run.require_model()
    return runs


def unlabelled_files(settings: Settings) -> list[Path]:
    pattern = settings.training.unlabelled_file
    return find_files(pattern, "unlabelled_file") if pattern else []


def inherit_model(settings: Settings) -> Settings:
    """Takes the matcher and its rate from the starting run, which stands in for the backbone."""
    start = str(settings.training.starting_run)
    stored = artifacts.read_manifest(Run.at(start).training)["settings"]
    kind = MATCHERS[stored["matcher"]]
    is_transformer = issubclass(kind, TransformerSettings)
    if settings.training.teacher_layers and not is_transformer:
        raise UserError(f"--teacher_layers needs a bert or sbert teacher. {start} is {kind.name}.")

    inherited = {name: stored[name] for name in ("matcher", *names(kind)) if name in stored}
    source = {"backbone" if is_transformer else "embeddings": start}
    for name, value in settings.given.items():
        if name in inherited.keys() - CHANGEABLE and value not in (stored[name], source.get(name)):
            raise UserError(
                f"--{name}={value} differs from {start}, which has {stored[name]}. Remove it, or "
                "use a config without it."
            )
    inherited.pop("head", None)  # The checkpoint has it, unless new labels need another.
    given = {**inherited, "learning_rate": stored["learning_rate"], **settings.given, **source}
    return dataclasses.replace(Settings.of({}, given), given=settings.given)


def logits_agree(theirs: LabelSchema, ours: LabelSchema) -> bool:
    """Whether a logit of one model means what the other's does. A ranker's is that of a match."""
    if theirs.task == ours.task == "classification":
        return (theirs.labels, theirs.positive_label) == (ours.labels, ours.positive_label)
    return theirs.task == ours.task or all(
        schema.task == "ranking" or (schema.task == "classification" and len(schema.labels) == 2)
        for schema in (theirs, ours)
    )


def require_fitting_teacher(teacher: Run, schema: LabelSchema) -> None:
    def described(of: LabelSchema) -> str:
        return f"{of.task} into {', '.join(of.labels)}" if of.task == "classification" else of.task

    if not logits_agree(theirs := LabelSchema.of(teacher), schema):
        raise UserError(
            f"--teacher={teacher.root} does {described(theirs)}, and this run does "
            f"{described(schema)}. Train a teacher on the same labels."
        )


def report_seen_pairs(earlier: Run, run: Run) -> None:
    """An earlier model that was trained on this run's dev or test pairs flatters its figures."""
    for split in [split for split in ("dev", "test") if (run.data / split).is_dir()]:
        held_out = {hash(tuple(map(folded, pair))) for pair in Pairs.open(run.data / split)}
        trained = (hash(tuple(map(folded, pair))) for pair in Pairs.open(earlier.data / "train"))
        if seen := len(held_out.intersection(trained)):
            log.warning(
                f"Warning: {earlier.root} was trained on {seen:,} of the {len(held_out):,} "
                f"distinct pairs in {split}, so the figures on {split} may be too high."
            )
