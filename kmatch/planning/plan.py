"""From a command's settings to a plan: the run's folder, its data, and its resolved settings."""

import dataclasses
import itertools
import logging
from typing import Any

from kmatch.backbones.backbone import read_backbone
from kmatch.errors import UserError
from kmatch.ingestion.sources import Source, find_source
from kmatch.planning.earlier_runs import earlier_runs, inherit_model
from kmatch.planning.identity import (
    Identity,
    changed_settings,
    model_identity,
    stored_identity,
    unlabelled_files,
)
from kmatch.settings.data import DataSettings
from kmatch.settings.matchers import BERTSettings, SBERTSettings, TransformerSettings
from kmatch.settings.run import Settings, for_fingerprint, names, select, values_before
from kmatch.storage import artifacts
from kmatch.storage.run import Run
from kmatch.tokenization import sources

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a command asks of a run folder."""

    run: Run
    settings: Settings
    identity: Identity
    source: Source | None  # None stands for the data that the folder already holds.
    overwrite: bool = False


def plan_run(
    settings: Settings, run_dir: str | None, overwrite: bool = False, name: str | None = None
) -> Plan:
    """Resolves every setting. With no `run_dir`, the folder is named after the data and settings.

    What the command leaves out comes from the run in `run_dir`, if there is one and it is not to be
    overwritten. So that run resumes whatever defaults have changed since it began.
    """
    run = Run.at(run_dir) if run_dir else None
    for flag, other in earlier_runs(settings.training).items():
        if run and other.root.resolve() == run.root.resolve():
            raise UserError(f"`{flag}` and `run_dir` are the same folder. Pass a new `run_dir`.")
    source = _source_for(run, settings, overwrite)
    if run and run.has_started and not overwrite and (kept := _as_stored(run, settings)):
        identity = model_identity(kept, stored_identity(run))
        if not changed_settings(run, identity):
            _report_kept(kept, identity)
            return Plan(run, kept, identity, source)

    settings = _resolved(settings)
    identity = model_identity(settings)
    if not run:
        assert source
        digest = artifacts.fingerprint(source.fingerprint, for_fingerprint(identity))
        run = Run.at(f"runs/{name or settings.name}-{digest[:8]}")
    files = source.files.values() if source else []
    for path in itertools.chain(*files, unlabelled_files(settings)):
        run.require_outside(path)
    return Plan(run, settings, identity, source, overwrite)


def _resolved(settings: Settings) -> Settings:
    """Fills in the defaults that depend on the backbone, the starting run or the loss."""
    complete = inherit_model if settings.training.starting_run else _completed_by_backbone
    settings = _suited_to_loss(complete(settings))
    if embeddings := settings.matcher.tokenizing["embeddings"]:
        sources.require_findable(embeddings)
    return settings


def _as_stored(run: Run, settings: Settings) -> Settings | None:
    """The run's stored settings under the given ones. None if the command names another model."""
    stored: dict[str, Any] = values_before() | run.settings
    named = {"matcher": settings.matcher.name, "regularizer": settings.regularizer.name}
    # A config with no regularizer names only its matcher, and so means "none".
    if "matcher" in settings.given and not named.items() <= stored.items():
        return None
    try:
        kept = Settings.of({}, stored | dict(settings.given))
    except UserError:  # The given settings contradict the stored ones.
        return None
    return dataclasses.replace(kept, given=settings.given)


def _report_kept(settings: Settings, identity: Identity) -> None:
    """Names the stored settings that the command left out, and that a new run would not have."""
    values = settings.flat()
    fresh = Settings.of({name: values[name] for name in ("matcher", "regularizer")}).flat()
    kept = [name for name in identity if name not in settings.given and values[name] != fresh[name]]
    if kept:
        flags = " ".join(f"`{name}={values[name]}`" for name in kept)
        log.info(f"The run keeps its stored settings: {flags}")


def _source_for(run: Run | None, settings: Settings, overwrite: bool) -> Source | None:
    """The data that the command names. None if it names none, or the data that `run` holds."""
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


def _completed_by_backbone(settings: Settings) -> Settings:
    matcher = settings.matcher
    if not isinstance(matcher, TransformerSettings):
        return settings
    backbone = read_backbone(matcher.backbone)
    matcher = dataclasses.replace(matcher, max_length=matcher.max_length or backbone.max_length)
    if matcher.max_length and matcher.max_length > (most := backbone.encoder["max_positions"]):
        raise UserError(f"`max_length` must be at most {most} for `backbone={matcher.backbone}`.")
    if isinstance(matcher, SBERTSettings) and settings.training.max_steps == 0:
        # The other head would be untrained, and the model would not be "as it is".
        matcher = dataclasses.replace(matcher, head=matcher.head or "cosine")
    training = settings.training
    if isinstance(matcher, BERTSettings) and "learning_rate" not in settings.given:
        if backbone.head_labels:
            training = dataclasses.replace(training, learning_rate=matcher.fine_tuned_rate)
        elif backbone.encoder["hidden_dim"] <= matcher.narrow_width:
            training = dataclasses.replace(training, learning_rate=matcher.narrow_rate)
    return dataclasses.replace(settings, matcher=matcher, training=training)


def _suited_to_loss(settings: Settings) -> Settings:
    matcher, training = settings.matcher, settings.training
    if training.loss != "pointwise" and training.batch_size < 2:
        raise UserError(f"`loss={training.loss}` needs a `batch_size` of at least 2.")
    if training.loss != "in_batch":
        return settings
    if not isinstance(matcher, SBERTSettings) or matcher.head == "concat":
        raise UserError("`loss=in_batch` needs `matcher=sbert`, with `head=cosine`.")
    return dataclasses.replace(settings, matcher=dataclasses.replace(matcher, head="cosine"))
