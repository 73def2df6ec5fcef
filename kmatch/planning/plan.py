"""This module resolves a command's settings into a plan: a folder, its data and a model."""

import dataclasses
import itertools
import logging
from typing import Any

from kmatch.backbones.backbone import Backbone, read_backbone
from kmatch.errors import UserError
from kmatch.ingestion.sources import Source, find_source
from kmatch.planning.earlier_runs import earlier_runs
from kmatch.planning.identity import (
    Identity,
    changed_settings,
    model_identity,
    stored_identity,
    unlabelled_files,
)
from kmatch.settings.data import DataSettings
from kmatch.settings.run import Settings, for_fingerprint, names, select, values_before
from kmatch.storage import artifacts
from kmatch.storage.metadata import Choice
from kmatch.storage.run import Run
from kmatch.tokenization import sources

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    """Describes the data and the model that a command wants a run folder to hold."""

    run: Run
    settings: Settings
    identity: Identity
    source: Source | None  # None stands for the data that the folder already holds.
    overwrite: bool = False
    # If train chose the model, these are what it tried, and the run that holds the data it read.
    choice: Choice | None = None
    ingested: Run | None = None


def plan_run(
    settings: Settings, run_dir: str | None, overwrite: bool = False, name: str | None = None
) -> Plan:
    """Returns the plan for `settings`, which come from `settings_of`. It writes no run.

    With no `run_dir`, the folder is `runs/NAME-DIGEST`, with a digest of the data and the settings.
    If `run_dir` holds a run that is not to be overwritten, the settings that the command leaves out
    come from that run. It therefore resumes even if defaults have changed since it began.
    """
    run = Run.at(run_dir) if run_dir else None
    for setting, other in earlier_runs(settings.training).items():
        if run and other.root.resolve() == run.root.resolve():
            raise UserError(f"`{setting}` and `run_dir` are the same folder. Pass a new `run_dir`.")
    source = source_for(run, settings, overwrite)
    if run and run.has_started and not overwrite and (kept := _as_stored(run, settings)):
        identity = model_identity(kept, stored_identity(run))
        if not changed_settings(run, identity):
            _report_kept(kept, identity)
            return Plan(run, kept, identity, source)

    settings = resolved(settings)
    identity = model_identity(settings)
    if not run:
        assert source
        digest = artifacts.fingerprint(source.fingerprint, for_fingerprint(identity))
        run = Run.at(f"runs/{name or settings.name}-{digest[:8]}")
    files = source.files.values() if source else []
    for path in itertools.chain(*files, unlabelled_files(settings)):
        run.require_outside(path)
    return Plan(run, settings, identity, source, overwrite)


def resolved(settings: Settings) -> Settings:
    """Fills in the defaults that depend on the backbone or on the loss."""
    backbone = settings.matcher.tokenizing["backbone"]
    if backbone and not settings.training.starting_run:
        settings = _suited_to_backbone(settings, read_backbone(backbone))
    settings = _suited_to_loss(settings)
    if embeddings := settings.matcher.tokenizing["embeddings"]:
        sources.require_findable(embeddings)
    return settings


def _as_stored(run: Run, settings: Settings) -> Settings | None:
    """Returns the run's stored settings, overridden by those that the command gave.

    Returns None if the command names another model, or contradicts the stored settings.
    """
    stored: dict[str, Any] = values_before() | run.settings
    named = {"matcher": settings.matcher.name, "regularizer": settings.regularizer.name}
    # A config with no regularizer names only its matcher, and so means "none".
    if "matcher" in settings.given and not named.items() <= stored.items():
        return None
    try:
        kept = Settings.of({}, stored | dict(settings.given))
    except UserError:
        return None
    return dataclasses.replace(kept, given=settings.given)


def _report_kept(settings: Settings, identity: Identity) -> None:
    """Logs the stored settings that the command left out, and that a new run would not have."""
    values = settings.flat()
    fresh = Settings.of({name: values[name] for name in ("matcher", "regularizer")}).flat()
    kept = [name for name in identity if name not in settings.given and values[name] != fresh[name]]
    if kept := [name for name in kept if values[name] is not None]:
        flags = " ".join(f"`{name}={values[name]}`" for name in kept)
        log.info(f"The run keeps its stored settings: {flags}")


def source_for(run: Run | None, settings: Settings, overwrite: bool) -> Source | None:
    """Returns the data to ingest, or None if the data that `run` already holds will serve."""
    source = find_source(settings.data)
    if not (run and run.has_data):
        return source
    manifest = run.data_manifest
    stored = values_before() | manifest["settings"]
    given = {name: settings.given[name] for name in names(DataSettings) if name in settings.given}
    if source.is_sample and settings.data == DataSettings():
        return None
    if source.is_sample and (stored["train_file"] or stored["dataset"]):
        raise UserError(
            f"To read the data of {run.root} with other flags, pass its `train_file` or "
            "`dataset` again."
        )
    if overwrite or bool(stored["dataset"]) != bool(settings.data.dataset):
        return source
    stored = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
    as_stored = dataclasses.replace(source, settings=select(DataSettings, stored | given))
    return None if as_stored.fingerprint == manifest["fingerprint"] else source


def _suited_to_backbone(settings: Settings, backbone: Backbone) -> Settings:
    matcher = settings.matcher.for_backbone(backbone)
    if settings.training.max_steps == 0:
        # With no training the backbone is used as it is, and any other head would be random.
        matcher = matcher.preferring_cosine_head()
    suited = matcher.training_defaults_for(backbone)
    left_out = {name: value for name, value in suited.items() if name not in settings.given}
    training = dataclasses.replace(settings.training, **left_out)
    return dataclasses.replace(settings, matcher=matcher, training=training)


def _suited_to_loss(settings: Settings) -> Settings:
    """Refuses settings that the loss cannot train with, and picks the head that it needs."""
    matcher, training = settings.matcher.preferring_cosine_head(), settings.training
    if training.loss != "pointwise" and training.batch_size < 2:
        raise UserError(f"`loss={training.loss}` needs a `batch_size` of at least 2.")
    if training.loss != "in_batch":
        return settings
    if not matcher.has_cosine_head:
        raise UserError("`loss=in_batch` needs `matcher=sbert`, with `head=cosine`.")
    return dataclasses.replace(settings, matcher=matcher)
