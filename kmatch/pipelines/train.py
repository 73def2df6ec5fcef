"""The train stage: prepares a run, fits its model, and evaluates the best checkpoint.

The backend is imported only once the flags, the files and the run folder have passed their checks.
"""

import logging
from pathlib import Path

from kmatch.backbones import hub
from kmatch.data.pairs import LabelSchema
from kmatch.planning.earlier_runs import earlier_runs, leak_warnings
from kmatch.planning.identity import unlabelled_files
from kmatch.planning.plan import Plan
from kmatch.planning.preparation import prepare
from kmatch.planning.selection import selection_for
from kmatch.storage import artifacts, outputs, run_files
from kmatch.storage.run import Run
from kmatch.training.distribution import workers

log = logging.getLogger(__name__)


def train(plan: Plan) -> list[Path]:
    """Does whichever steps the run still lacks, and returns the folders of its evaluations."""
    run = plan.run
    if plan.settings.training.worker_index:  # Only worker 0 locks and writes.
        _fit_if_unfinished(plan)
        return []
    outputs.require_writable(run.root, f"`run_dir={run.root}`")
    with run_files.locked(run):
        if _fit_if_unfinished(plan) != run:
            run_files.accept_replacement(run)

        splits = run.held_out_splits
        if missing := [split for split in splits if not _is_as_trained(run.evaluation_of(split))]:
            from kmatch.evaluation.evaluator import Evaluator

            evaluator = Evaluator(run)
            for split in missing:
                evaluator.evaluate_split(split)
    return [run.evaluation_of(split) for split in splits]


def prepare_teaching(run: Run, plan: Plan) -> None:
    """Stores any unlabelled pairs, and what any teacher gives, unless that has been done."""
    if not plan.settings.training.has_extra_pairs or run.has_started:
        return
    names = ["teacher", "teacher_precision", "unlabelled_file", "mined_pairs"]
    names += ["student_size", "teacher_layers"] if plan.settings.training.student_size else []
    inputs = [plan.identity[name] for name in names]
    fingerprint = artifacts.fingerprint(run.tokens_manifest["fingerprint"], inputs)
    stored = artifacts.read_optional_json(run.teaching / artifacts.MANIFEST)
    if stored.get("fingerprint") != fingerprint:
        from kmatch.training.teaching import write_teaching  # Imports TensorFlow.

        with artifacts.new_artifact(run.teaching, fingerprint=fingerprint) as draft:
            write_teaching(run, plan.settings, unlabelled_files(plan.settings), draft)


def _fit_if_unfinished(plan: Plan) -> Run:
    """Returns the run that holds the finished model: the plan's, or its replacement."""
    settings, training = plan.settings, plan.settings.training
    with workers.joined(training):
        flags = plan.identity, training.devices, training.accumulation_steps
        workers.require_same(training, flags, "flags, but for `worker_index`")
        is_replacing = workers.on_first(training, lambda: int(_prepare_training(plan) != plan.run))
        run = plan.run.replacement if is_replacing else plan.run
        workers.require_same(training, _state_of(run), "`run_dir`, on storage they share")
        if run.is_finished:
            log.info("This run is already finished, so nothing was trained.")
        else:
            from kmatch.training.train import fit

            fit(run, settings, LabelSchema.of(run))
        return run


def _prepare_training(plan: Plan) -> Run:
    """Readies the data and records the settings. Returns the run to train in."""
    run = prepare(plan, for_training=True)
    if run != plan.run:
        log.info(f"The model in {plan.run.root} stays until this one is finished.")
    prepare_teaching(run, plan)
    if not run.has_started:
        _record_settings(run, plan)
    elif plan.choice:  # Another race has chosen the same model.
        artifacts.write_json(run.choice_file, dict(plan.choice))
    return run


def _record_settings(run: Run, plan: Plan) -> None:
    """Writes the training manifest, from which point the run counts as started."""
    settings = plan.settings
    warnings = leak_warnings(run, earlier_runs(settings.training).values())
    warnings += run.tokens_summary.get("warnings", [])
    for warning in warnings:
        log.info(f"Warning: {warning}")
    values = settings.flat()
    source = values.get("backbone") or values.get("embeddings")
    manifest = {
        # The device flags are left out, since a model card lists these and must name no machine.
        "settings": {name: values[name] for name in plan.identity},
        "identity": plan.identity,
        "revision": hub.revision_of(source) if source else None,
        "selection": selection_for(run, settings.training),
        "warnings": warnings,
    }
    with artifacts.new_artifact(run.training, **manifest) as draft:
        if plan.choice:
            artifacts.write_json(draft / run.choice_file.name, dict(plan.choice))


def _state_of(run: Run) -> list[object]:
    """Returns what a worker sees of the run, to check that all workers share one folder."""
    started = [run.tokens_manifest, run.training_manifest] if run.has_started else []
    history = artifacts.read_optional_json(run.history)
    return [*started, history, run.latest_checkpoint.exists(), run.is_finished]


def _is_as_trained(evaluation: Path) -> bool:
    """Whether the folder holds an evaluation with the precision and queries that train uses."""
    manifest = artifacts.read_optional_json(evaluation / artifacts.MANIFEST)
    return manifest.get("precision") == "float32" and not manifest["ranking_queries"]
