"""The `ingest` and `train` stages from end to end, for the command line and the Python API.

The backend is imported only once the flags, the files and the run folder have passed their checks.
"""

import logging
from pathlib import Path

from kmatch import artifacts, workers
from kmatch.artifacts import Run
from kmatch.data.pairs import LabelSchema
from kmatch.earlier_runs import earlier_runs, leak_warnings
from kmatch.preparation import Plan, model_identity, prepare

log = logging.getLogger(__name__)


def ingest(plan: Plan) -> None:
    with plan.run.locked():
        prepare(plan, for_training=bool(plan.settings.training.teacher))
        _prepare_teaching(plan)


def train(plan: Plan) -> list[Path]:
    """Does whatever the run still lacks. Returns the folders of its evaluations."""
    run = plan.run
    if plan.settings.training.worker_index:  # The first holds the lock, and does all writing.
        _fit_if_unfinished(plan)
        return []
    with run.locked():
        if _fit_if_unfinished(plan):
            artifacts.remove(run.evaluations)  # Any of them measured an earlier checkpoint.

        splits = run.held_out_splits
        if missing := [split for split in splits if not _is_as_trained(run.evaluations / split)]:
            from kmatch.evaluation.evaluate import Evaluator

            evaluator = Evaluator(run)
            for split in missing:
                evaluator.evaluate_split(split)
    return [run.evaluations / split for split in splits]


def _prepare_teaching(plan: Plan) -> None:
    run, training = plan.run, plan.settings.training
    if not training.teacher or run.is_finished:
        return
    identity = model_identity(plan.settings)
    inputs = [identity[name] for name in ("teacher", "unlabelled_file", "mined_pairs")]
    fingerprint = artifacts.fingerprint(artifacts.read_manifest(run.tokens)["fingerprint"], inputs)
    stored = artifacts.read_optional_json(run.teaching / artifacts.MANIFEST)
    if stored.get("fingerprint") != fingerprint:
        from kmatch.training.teaching import write_teaching  # Imports TensorFlow.

        with artifacts.new_artifact(run.teaching, fingerprint=fingerprint) as draft:
            write_teaching(run, plan.settings, draft)


def _fit_if_unfinished(plan: Plan) -> bool:
    run, settings = plan.run, plan.settings
    training = settings.training
    with workers.joined(training):
        # These refusals come before the step that may remove an old run.
        flags = model_identity(settings), training.devices, training.accumulation_steps
        workers.require_same(training, flags, "flags, but for --worker_index")
        if plan.overwrite:
            from kmatch.training.devices import require_devices

            require_devices(training)
        workers.on_first(training, lambda: _prepare_training(plan))
        workers.require_same(training, _state_of(run), "--run_dir, on storage they share")
        if run.is_finished:
            log.info("This run is already finished, so nothing was trained.")
            return False

        from kmatch.training.train import fit

        fit(run, settings, LabelSchema.of(run))
        return True


def _prepare_training(plan: Plan) -> None:
    run, settings = plan.run, plan.settings
    prepare(plan, for_training=True)
    _prepare_teaching(plan)
    if run.training.exists():
        return
    warnings = leak_warnings(run, earlier_runs(settings.training).values())
    for warning in warnings:
        log.info(f"Warning: {warning}")
    identity, values = model_identity(settings), settings.flat()
    # Not the device flags: a model card lists these, and must not name a machine.
    shaping = {name: values[name] for name in identity}
    manifest = {"settings": shaping, "identity": identity, "warnings": warnings}
    with artifacts.new_artifact(run.training, **manifest):
        pass


def _state_of(run: Run) -> list[object]:
    files = run.tokens / artifacts.MANIFEST, run.training / artifacts.MANIFEST, run.history
    found = run.latest_checkpoint.exists(), run.is_finished
    return [*map(artifacts.read_optional_json, files), *found]


def _is_as_trained(evaluation: Path) -> bool:
    """Whether the folder holds results that no flag of `evaluate` has altered."""
    manifest = artifacts.read_manifest(evaluation) if evaluation.is_dir() else {}
    return manifest.get("precision") == "float32" and not manifest["ranking_queries"]
