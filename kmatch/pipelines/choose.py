"""The train stage's first step when no matcher is named: choosing the model for the run."""

import contextlib
import dataclasses
import importlib.util
import logging
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kmatch.choice.candidates import leaves_a_choice
from kmatch.errors import UserError
from kmatch.evaluation.verdicts import describe_choice
from kmatch.ingestion import summary
from kmatch.ingestion.sources import find_source
from kmatch.planning.earlier_runs import settings_of
from kmatch.planning.plan import Plan, plan_run, source_for
from kmatch.planning.preparation import check_against_task, ingest_or_share, require_same_data
from kmatch.settings.run import Settings, names
from kmatch.settings.stages import RunSettings
from kmatch.settings.training import DeviceSettings
from kmatch.storage import artifacts, outputs, run_files
from kmatch.storage.run import Run
from kmatch.tasks import task_of

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Request:
    """What a train command or call asks for.

    Attributes:
        where: The run's folder, and the effort to choose a model with.
        typed: The settings that the user wrote.
        inherited: The settings from any config, which `typed` overrides.
        name: The config's name, for the default folder.
        arguments: For each scratch file of a Python caller's pairs, the argument they came in.
        made_from: The user's FAQ, or corpus and qrels, if the pairs were made from those.
    """

    where: RunSettings
    typed: Mapping[str, Any]
    inherited: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    name: str | None = None
    arguments: Mapping[Path, str] = dataclasses.field(default_factory=dict)
    made_from: tuple[Path, ...] = ()

    @property
    def given(self) -> dict[str, Any]:
        return {
            k: v for k, v in {**self.inherited, **self.typed}.items() if k not in names(RunSettings)
        }

    def plan(self, settings: Settings | None = None, run: Run | None = None) -> Plan:
        """Returns the plan for `settings` in `run`, by default those that the request names."""
        settings = settings or settings_of(self.typed, self.inherited)
        folder = str(run.root) if run else self.where.run_dir
        plan = plan_run(settings, folder, self.where.overwrite, self.name)
        source = plan.source and plan.source.with_arguments(self.arguments).with_origins(
            self.made_from
        )
        return dataclasses.replace(plan, source=source)


@contextlib.contextmanager
def planned(request: Request) -> Iterator[Plan]:
    """Yields the plan to train by. If the request leaves the model open, a race decides it."""
    # Without TensorFlow nothing can be tokenized, so the run's own tokens decide the matcher.
    if not (leaves_a_choice(request.given) and importlib.util.find_spec("tensorflow")):
        if request.where.effort:
            raise UserError(
                "`effort` applies only when train chooses the model. Remove it, or remove the "
                "`matcher` and any flag or config that implies one."
            )
        yield request.plan()
        return
    settings = _checked(request)
    run = _run_for(request, settings)
    outputs.require_writable(run.root, f"`run_dir={run.root}`")
    with run_files.locked(run), _emptied(run.race):
        is_settled = run.has_started and not request.where.overwrite
        yield _resuming(request, run) if is_settled else _chosen(request, settings, run)


def _checked(request: Request) -> Settings:
    """Checks the flags' names and values. sbert has the flags of every candidate."""
    settings = Settings.of(request.typed, {**request.inherited, "matcher": "sbert"})
    return dataclasses.replace(settings, given=request.given)


def _run_for(request: Request, settings: Settings) -> Run:
    """Returns the run that was named, or else one whose name has a digest of the request."""
    if request.where.run_dir:
        return Run.at(request.where.run_dir)
    ignored = {*names(type(settings.data)), *names(DeviceSettings), "checkpoint_seconds"}
    flags = {name: value for name, value in request.given.items() if name not in ignored}
    effort = request.where.effort or "normal"
    digest = artifacts.fingerprint(find_source(settings.data).fingerprint, flags, effort)
    return Run.at(f"runs/{request.name or 'auto'}-{digest[:8]}")


def _resuming(request: Request, run: Run) -> Plan:
    """Returns the plan for a run whose model is already settled."""
    choice, effort = run.choice, request.where.effort
    if effort and effort != (choice and choice["effort"]):
        how = f"chosen with `effort={choice['effort']}`" if choice else "named by its flags"
        raise UserError(
            f"The model in {run.root} was {how}. Pass another `run_dir`, or `overwrite=True`."
        )
    given = request.given
    if choice and choice["flags"].get("max_steps", 0) == 0 == run.settings["max_steps"]:
        given.pop("max_steps", None)  # It was for the fine-tunes, and none of them won.
    settings = Settings.of({}, {"matcher": run.settings["matcher"], **given})
    return request.plan(dataclasses.replace(settings, given=given), run)


def _chosen(request: Request, settings: Settings, run: Run) -> Plan:
    """Ingests the data, races the candidates on it, and returns the winner's plan."""
    log.info("Run: %s", run.root)
    source = source_for(run, settings, request.where.overwrite)
    source = source and source.with_arguments(request.arguments)
    require_same_data(run, source, request.where.overwrite)
    data = Run(run.race / "data")
    ingest_or_share(source, run, data)
    log.info("%s", summary.describe(data.data_summary))
    check_against_task(settings, task_of(data))

    from kmatch.choice.choosing import choose_model  # This imports TensorFlow.

    choice = choose_model(data, request.given, request.where.effort or "normal")
    log.info("%s", describe_choice(choice))
    kept = {name: value for name, value in request.given.items() if name != "max_steps"}
    plan = request.plan(Settings.of({}, kept | choice["flags"]), run)
    return dataclasses.replace(plan, choice=choice, ingested=data)


@contextlib.contextmanager
def _emptied(folder: Path) -> Iterator[None]:
    """Removes a scratch folder before and after its use. A killed process may have left it."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
