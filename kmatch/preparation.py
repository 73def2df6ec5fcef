"""Choosing a run's folder, and bringing its data and tokens up to date."""

import dataclasses
import itertools
import logging
import tempfile
from pathlib import Path
from typing import Any

from kmatch import artifacts
from kmatch.artifacts import Run
from kmatch.data import cache, summary, tokens
from kmatch.data.ingest import ingest_pairs
from kmatch.data.pairs import LabelSchema
from kmatch.data.sources import Source, find_source
from kmatch.data.teaching_pairs import read_unlabelled
from kmatch.earlier_runs import (
    earlier_runs,
    inherit_model,
    require_fitting_teacher,
    unlabelled_files,
)
from kmatch.errors import UserError
from kmatch.pretrained.backbone import read_backbone
from kmatch.settings.data import DataSettings
from kmatch.settings.devices import DeviceSettings
from kmatch.settings.matchers import BERTSettings, SBERTSettings, TransformerSettings
from kmatch.settings.run import LOCATIONS, Settings, defaults, names
from kmatch.settings.training import METRICS, TrainingSettings

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a command asks of a run folder."""

    run: Run
    settings: Settings
    source: Source | None  # None: the data that the folder already holds.
    overwrite: bool = False


def plan_run(
    settings: Settings, run_dir: str | None, overwrite: bool = False, name: str | None = None
) -> Plan:
    """With no `run_dir`, the folder is named after the data and the settings."""
    earlier = earlier_runs(settings.training)
    complete = inherit_model if settings.training.starting_run else _completed_by_backbone
    settings = _suited_to_loss(complete(settings))
    for flag, other in earlier.items():
        if run_dir and other.root.resolve() == Run.at(run_dir).root.resolve():
            raise UserError(f"--{flag} and --run_dir are the same folder. Pass a new --run_dir.")
    if embeddings := settings.matcher.tokenizing["embeddings"]:
        tokens.require_findable(embeddings)
    source = find_source(settings.data)
    if run_dir and source.is_sample and (run := Run.at(run_dir)).has_data:
        if settings.data == DataSettings():
            return Plan(run, settings, None, overwrite)
        stored = artifacts.read_manifest(run.data)["settings"]
        if stored["train_file"] or stored["dataset"]:
            raise UserError(
                f"To read the data of {run.root} with other flags, pass its --train_file or "
                "--dataset again."
            )
    if not run_dir:
        digest = artifacts.fingerprint(source.fingerprint, model_identity(settings))
        run_dir = f"runs/{name or settings.name}-{digest[:8]}"
    run = Run.at(run_dir)
    for path in itertools.chain(*source.files.values(), unlabelled_files(settings)):
        run.require_outside(path)
    return Plan(run, settings, source, overwrite)


def _completed_by_backbone(settings: Settings) -> Settings:
    matcher = settings.matcher
    if not isinstance(matcher, TransformerSettings):
        return settings
    backbone = read_backbone(matcher.backbone)
    matcher = dataclasses.replace(matcher, max_length=matcher.max_length or backbone.max_length)
    if matcher.max_length and matcher.max_length > (most := backbone.encoder["max_positions"]):
        raise UserError(f"--max_length must be at most {most} for --backbone={matcher.backbone}.")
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
        raise UserError(f"--loss={training.loss} needs a --batch_size of at least 2.")
    if training.loss != "in_batch":
        return settings
    if not isinstance(matcher, SBERTSettings) or matcher.head == "concat":
        raise UserError("--loss=in_batch needs --matcher=sbert, with --head=cosine.")
    return dataclasses.replace(settings, matcher=dataclasses.replace(matcher, head="cosine"))


def model_identity(settings: Settings) -> dict[str, Any]:
    """The settings that shape the model, with local files going by content, not by place."""
    identity = {name: v for name, v in settings.flat().items() if name not in names(DeviceSettings)}
    for name in identity.keys() & set(LOCATIONS) - {"unlabelled_file"}:
        identity[name] = identity[name] and tokens.embeddings_identity(identity[name])
    digests = map(cache.content_digest, unlabelled_files(settings))
    identity["unlabelled_file"] = " ".join(digests) or None
    return identity


def prepare(plan: Plan, for_training: bool = False) -> None:
    """Ingests and tokenizes whatever has changed. The caller holds the run's lock."""
    run, source, tokenizing = plan.run, plan.source, plan.settings.matcher.tokenizing
    log.info("Run: %s", run.root)
    new_data = source is not None and source.fingerprint != _fingerprint_of(run.data)
    new_tokens = new_data or (
        tokens.tokens_fingerprint(run.data, **tokenizing) != _fingerprint_of(run.tokens)
    )
    conflict = _conflict(plan, new_data, new_tokens, for_training)
    if conflict and not plan.overwrite:
        raise UserError(f"{run.root} {conflict}. Pass another --run_dir, or --overwrite.")

    # The old run goes only once the new data has proved usable.
    with tempfile.TemporaryDirectory(dir=run.root, prefix=".draft-") as folder:
        draft = Run(Path(folder))
        data = draft.data if new_data else run.data
        if source and new_data:
            ingest_pairs(source, data)
        data_summary = artifacts.read_json(data / artifacts.SUMMARY)
        log.info("%s", summary.describe(data_summary))
        _check_against_task(plan.settings, LabelSchema.from_dict(data_summary))
        for _ in read_unlabelled(data, unlabelled_files(plan.settings) if conflict else []):
            pass
        if new_tokens:
            from kmatch.data.tokenizing import write_tokens  # Imports TensorFlow.

            write_tokens(data, draft.tokens, **tokenizing)
        for result in run.results if conflict else []:
            artifacts.remove(result)
        for new, old in [(draft.data, run.data), (draft.tokens, run.tokens)]:
            if new.exists():
                artifacts.remove(old)
                new.rename(old)
    log.info("%s", tokens.describe(artifacts.read_json(run.tokens / artifacts.SUMMARY)))


def _conflict(plan: Plan, new_data: bool, new_tokens: bool, for_training: bool) -> str | None:
    run = plan.run
    if new_data and (run.has_data or run.training.exists()):
        return "holds other data, or the same data read with other flags"
    if not run.training.exists():
        return None
    if new_tokens or for_training:
        stored = artifacts.read_manifest(run.training)
        wanted = model_identity(plan.settings)
        # A setting that is newer than the run had, in effect, its default.
        identity = defaults() | stored["identity"]
        if changed := [name for name, value in wanted.items() if identity.get(name) != value]:
            was = [f"--{n}={stored['settings'][n]}" for n in changed if n in stored["settings"]]
            return f"was trained with other settings ({', '.join(was[:4])})"
    return None


def _fingerprint_of(folder: Path) -> str | None:
    return artifacts.read_manifest(folder)["fingerprint"] if folder.exists() else None


def _check_against_task(settings: Settings, schema: LabelSchema) -> None:
    metric, usable = settings.training.metric, METRICS[schema.task]
    if metric and metric not in usable:
        raise UserError(f"--metric={metric} is not for {schema.task}. Use {', '.join(usable)}.")
    for name in ("ranking_queries", "train_unanswerable") if schema.task != "ranking" else ():
        if getattr(settings.training, name) != getattr(TrainingSettings, name):
            raise UserError(f"--{name} applies only to ranking, and this task is {schema.task}.")
    loss = settings.training.loss_for(schema.task)
    is_two_way = loss == "in_batch" and len(schema.labels) == 2 and schema.task == "classification"
    if loss != "pointwise" and schema.task != "ranking" and not is_two_way:
        suits = "ranking or two classes" if loss == "in_batch" else "ranking"
        raise UserError(
            f"--loss={loss} is for {suits}, and this task is {schema.task}. Pass --loss=pointwise."
        )
    if settings.training.teacher:
        require_fitting_teacher(Run.at(settings.training.teacher), schema)
    lacks_positives = schema.task == "classification" and schema.positive_label is None
    if getattr(settings.regularizer, "positives_only", False) and lacks_positives:
        raise UserError("--positives_only needs a --positive_label, as no class is obviously one.")
