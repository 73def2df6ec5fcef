"""Trains a prepared run with Keras' `fit`, from the start or from its resume point."""

import logging
from typing import Any

import keras
import numpy as np

from kmatch import backend
from kmatch.data.batching import TrainingBatches
from kmatch.data.pairs import LabelSchema
from kmatch.memory import release_models
from kmatch.settings.run import Settings
from kmatch.storage import artifacts, run_files
from kmatch.storage.run import Run
from kmatch.tasks import task_for
from kmatch.training import stepping
from kmatch.training.cross_fitting import cross_validated
from kmatch.training.distribution import workers
from kmatch.training.distribution.devices import require_devices
from kmatch.training.examples import training_examples
from kmatch.training.finishing import finish_checkpoint
from kmatch.training.model import RegularizedMatcher
from kmatch.training.model_factory import assemble
from kmatch.training.monitor import Monitor
from kmatch.training.supervisor import Supervisor

log = logging.getLogger(__name__)


def fit(run: Run, settings: Settings, schema: LabelSchema) -> None:
    """Trains the run's model, saving its best checkpoint as it goes and a summary at the end."""
    training, task = settings.training, task_for(schema, settings.training.ranking_queries)
    require_devices(training)
    selection, chosen_step, held_out = run.training_manifest.get("selection"), None, None
    if selection and selection["folds"]:
        chosen_step, held_out = cross_validated(run, settings, selection["folds"])
        release_models()
    scores_start = bool(selection) and settings.is_pretrained and chosen_step is None
    summary = _train(run, settings, schema, chosen_step, scores_start)
    if training.worker_index == 0:
        summary |= finish_checkpoint(run, settings, task, summary["precision"], held_out)
        summary |= {"backend": keras.backend.backend(), "device": backend.device_name()}
        run_files.remove_own_files(run, [run.evaluations])  # They measured earlier checkpoints.
        artifacts.write_json(run.training_summary_file, summary)
        run.latest_checkpoint.unlink(missing_ok=True)
    release_models()


def _train(
    run: Run, settings: Settings, schema: LabelSchema, chosen_step: int | None, scores_start: bool
) -> dict[str, Any]:
    """Builds and trains the model, and returns a summary of steps, speed and precision.

    It stops at `chosen_step` if cross-validation chose one. With `scores_start`, the model at step
    0 may also be the best checkpoint.
    """
    training = settings.training
    examples = training_examples(run, task_for(schema), training)
    planned_steps = stepping.planned_steps(examples, training)
    last_step = planned_steps if chosen_step is None else chosen_step
    precision = backend.resolve_precision(training.precision) if last_step else "float32"
    workers.require_same(training, precision, "`precision`")
    folder = run.tensorboard if training.worker_index == 0 else None
    steps_per_epoch = examples.order.steps
    with stepping.on_devices(training):
        model = assemble(settings, run, schema, precision, planned_steps)
        batches = stepping.batches_of(examples, model, training)
        _report_cut_pairs(batches)
        _report_start(model, settings, last_step, precision)
        with Monitor(
            folder, settings, last_step, examples.order.pairs / steps_per_epoch
        ) as monitor:
            rules = {"scores_start": scores_start, "keeps_last": chosen_step is not None}
            supervisor = Supervisor(run, training, last_step, steps_per_epoch, monitor, **rules)
            steps = range(supervisor.start(model), last_step)
            if not supervisor.is_done:
                stepping.take_steps(model, batches, settings, steps, supervisor)
    return {
        "steps": supervisor.progress.step,
        "stopped_early": supervisor.progress.step < last_step,
        "pairs_per_second": monitor.pairs_per_second,
        "precision": precision,
        "train_pairs": len(examples.order.rows),
    }


def _report_start(
    model: RegularizedMatcher, settings: Settings, steps: int, precision: str
) -> None:
    if not settings.matcher.has_network:
        log.info("Fitting the blend of the signals.")
        return
    weights = sum(np.prod(weight.shape, dtype=int) for weight in model.matcher.trainable_weights)
    devices, name = settings.training.workers * settings.training.devices, backend.device_name()
    where = f"the {name}" if devices == 1 else f"{devices} {name}s"
    compiler = "JAX" if backend.ALWAYS_XLA else "XLA" if model.jit_compile else None
    log.info(
        f"Training {settings.name} ({weights:,} weights) for up to {steps:,} steps, "
        f"on {where} in {precision}{f', with {compiler}' if compiler else ''}."
    )
    if settings.training.blend:
        log.info("The figures of each step are the network's own. The blend is fitted at the end.")


def _report_cut_pairs(batches: TrainingBatches) -> None:
    """Logs the share of pairs that a cross-encoder cuts, which ingest cannot know."""
    if batches.framing.joined:
        sides = (batches.tokens.token_ids_a, batches.tokens.token_ids_b)
        lengths = batches.framing.specials + sum(side.lengths(batches.order.rows) for side in sides)
        share = np.mean(lengths > batches.framing.max_length)
        log.info(f"Pairs cut at {batches.framing.max_length} tokens: {share:.1%} of train.")
