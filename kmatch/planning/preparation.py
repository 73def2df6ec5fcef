"""This module brings a run's data and tokens up to date, and protects any model in it."""

import itertools
import logging
from pathlib import Path

from kmatch.errors import UserError
from kmatch.ingestion import summary
from kmatch.ingestion.ingest import ingest_pairs
from kmatch.ingestion.sources import Source
from kmatch.ingestion.teaching_pairs import read_unlabelled
from kmatch.planning.earlier_runs import require_fitting_teacher
from kmatch.planning.identity import changed_settings, unlabelled_files
from kmatch.planning.plan import Plan
from kmatch.settings.run import Settings, values_before
from kmatch.settings.training import TrainingSettings
from kmatch.storage import artifacts, run_files
from kmatch.storage.run import Run
from kmatch.tasks import Ranking, Task, task_of
from kmatch.tokenization import sources

_OTHER_DATA = "holds other data, or the same data read with other flags"

log = logging.getLogger(__name__)


def prepare(plan: Plan, for_training: bool = False) -> Run:
    """Ingests and tokenizes whatever has changed. The caller holds the run's lock.

    Returns the run to work in. If training is to overwrite a model, that is the hidden
    `run.replacement`, which the caller swaps in once it holds a finished model.
    """
    run, replacement = plan.run, plan.run.replacement
    if not plan.ingested:
        log.info("Run: %s", run.root)
    conflict = _conflict(run, plan, for_training)
    if conflict and not plan.overwrite:
        raise _refusal(run, conflict)

    target = run
    if not conflict and _has_tokens(run, plan):
        _check_data(run, plan)
    else:
        if replacement.has_started and not _conflict(replacement, plan, for_training=True):
            _check_data(replacement, plan)  # An interrupted overwrite resumes.
        else:
            _write_replacement(plan, is_overwriting=bool(conflict))
        if for_training and run.best_checkpoint.is_file():
            target = replacement
        else:
            run_files.accept_replacement(run)
    if plan.settings.matcher.has_network:
        log.info("%s", sources.describe(target.tokens_summary))
    return target


def _write_replacement(plan: Plan, is_overwriting: bool) -> None:
    """Writes the data and tokens of `run.replacement`, reusing the run's own if they are valid."""
    run, new, tokenizing = plan.run, plan.run.replacement, plan.settings.matcher.tokenizing
    run_files.discard_replacement(run)
    try:
        ingest_or_share(plan.source, plan.ingested or run, new)
        _check_data(new, plan)
        unlabelled = unlabelled_files(plan.settings) if is_overwriting else []
        for _ in read_unlabelled(new, unlabelled):  # A bad file must fail before any swap.
            pass
        if sources.tokens_fingerprint(new, **tokenizing) == _fingerprint_of(run.tokens):
            run_files.share_own_files(run, run.tokens, new)
        else:
            from kmatch.tokenization.token_files import write_tokens  # It imports TensorFlow.

            write_tokens(new, **tokenizing)
    except BaseException:
        run_files.discard_replacement(run)
        raise


def ingest_or_share(source: Source | None, holder: Run, new: Run) -> None:
    """Gives `new` the data of `source`. If `holder` has ingested that, its files are reused."""
    if source and source.fingerprint != _fingerprint_of(holder.data):
        ingest_pairs(source, new.data)
    else:
        run_files.share_own_files(holder, holder.data, new)


def _has_tokens(run: Run, plan: Plan) -> bool:
    """Returns whether the run's stored tokens are those that the plan needs."""
    tokenizing, stored = plan.settings.matcher.tokenizing, _fingerprint_of(run.tokens)
    if stored is None or run.has_started:  # Once training has begun, their source may have gone.
        return stored is not None
    return stored == sources.tokens_fingerprint(run, **tokenizing)


def _conflict(run: Run, plan: Plan, for_training: bool) -> str | None:
    """Returns why the plan cannot continue from what `run` holds, or None if it can."""
    wanted_data = plan.source.fingerprint if plan.source else _fingerprint_of(plan.run.data)
    if run.has_data and wanted_data != _fingerprint_of(run.data):
        return _OTHER_DATA
    among = None if for_training else plan.settings.matcher.tokenizing
    if run.has_started and changed_settings(run, plan.identity, among):
        stored = values_before() | run.settings
        changed = [name for name in changed_settings(run, plan.identity) if name in stored]
        changed = [name for name in changed if name in plan.settings.given] or changed
        flags = ", ".join(f"`{name}={stored[name]}`" for name in changed[:4])
        return f"was trained with other settings ({flags})"
    return None


def require_same_data(run: Run, source: Source | None, overwrite: bool) -> None:
    """Refuses data that would replace the run's own unasked, or that lies among its files."""
    for path in itertools.chain(*source.files.values()) if source else ():
        run.require_outside(path)
    if source and not overwrite and _fingerprint_of(run.data) not in (None, source.fingerprint):
        raise _refusal(run, _OTHER_DATA)


def _refusal(run: Run, conflict: str) -> UserError:
    return UserError(f"{run.root} {conflict}. Pass another `run_dir`, or `overwrite=True`.")


def _fingerprint_of(folder: Path) -> str | None:
    return artifacts.read_manifest(folder)["fingerprint"] if artifacts.is_artifact(folder) else None


def _check_data(run: Run, plan: Plan) -> None:
    """Logs what the run's data holds, and refuses settings that do not suit its task."""
    if not plan.ingested:
        log.info("%s", summary.describe(run.data_summary))
    check_against_task(plan.settings, task_of(run))


def check_against_task(settings: Settings, task: Task) -> None:
    """Refuses a metric, loss, teacher or regularizer that does not suit the task."""
    training, is_ranking = settings.training, isinstance(task, Ranking)
    if training.metric and training.metric not in task.metric_names:
        usable = ", ".join(task.metric_names)
        raise UserError(f"`metric={training.metric}` is not for {task.name}. Use {usable}.")
    for name in () if is_ranking else ("ranking_queries", "train_unanswerable"):
        if getattr(training, name) != getattr(TrainingSettings, name):
            raise UserError(f"`{name}` applies only to ranking, and this task is {task.name}.")
    two_class_only = [name for name in ("min_precision", "min_recall") if training.is_changed(name)]
    for name in two_class_only + ["metric=macro_f1"] * (training.metric == "macro_f1"):
        if is_ranking or not task.has_match_logit:
            raise UserError(f"`{name}` applies only to two classes.")
    loss = training.loss_for(task)
    if loss != "pointwise" and not (task.has_match_logit if loss == "in_batch" else is_ranking):
        suits = "ranking or two classes" if loss == "in_batch" else "ranking"
        raise UserError(
            f"`loss={loss}` is for {suits}, and this task is {task.name}. Pass `loss=pointwise`."
        )
    if training.teacher:
        require_fitting_teacher(Run.at(training.teacher), task)
    if getattr(settings.regularizer, "positives_only", False) and not task.scores_a_match:
        raise UserError(
            "`positives_only=True` needs a `positive_label`, as no class is obviously one."
        )
