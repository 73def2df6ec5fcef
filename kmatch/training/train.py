"""Trains a prepared run with Keras' `fit`, from the start or from its resume point."""

import dataclasses
import functools
import logging
from typing import Any

import keras
import numpy as np

from kmatch import backend
from kmatch.data.batching import TrainingBatches
from kmatch.data.pairs import LabelSchema
from kmatch.settings.regularizers import WassersteinSettings
from kmatch.settings.run import Settings
from kmatch.storage import artifacts, run_files
from kmatch.storage.run import Run
from kmatch.tasks import task_for
from kmatch.training import workers
from kmatch.training.devices import memory_remedy, require_devices
from kmatch.training.examples import training_examples
from kmatch.training.model import CRITIC_BATCHES, RegularizedMatcher
from kmatch.training.model_factory import assemble
from kmatch.training.monitor import Monitor
from kmatch.training.supervisor import Supervisor

log = logging.getLogger(__name__)


def fit(run: Run, settings: Settings, schema: LabelSchema) -> None:
    """Trains the run's model, saving its best checkpoint as it goes and a summary at the end."""
    training = settings.training
    examples = training_examples(run, task_for(schema), training)
    steps_per_epoch = examples.order.steps
    total_steps = training.epochs * steps_per_epoch
    if training.max_steps is not None:
        total_steps = min(total_steps, training.max_steps)

    precision = backend.resolve_precision(training.precision) if total_steps else "float32"
    workers.require_same(training, precision, "`precision`")
    require_devices(training)
    folder = run.tensorboard if training.worker_index == 0 else None
    with (
        backend.within_memory(memory_remedy(training)),
        backend.distributed(training.devices),
        backend.allowing_xla(training.xla is not False),
    ):
        model = assemble(settings, run, schema, precision, total_steps)
        batches = TrainingBatches(
            examples.tokens,
            examples.targets,
            examples.order,
            model.matcher.framing,
            seed=(training.seed, 0),
            few_sizes=model.jit_compile,
            parts=training.parts,
            own_parts=training.own_parts,
        )
        _report_cut_pairs(batches)
        _report_start(model, settings, total_steps, precision)
        with Monitor(
            folder, settings, total_steps, examples.order.pairs / steps_per_epoch
        ) as monitor:
            supervisor = Supervisor(run, training, total_steps, steps_per_epoch, monitor)
            steps = range(supervisor.start(model), total_steps)
            if not supervisor.is_done:
                batch_at = functools.partial(_step_input, batches, settings)
                dataset = backend.prefetched(batch_at, steps, in_parts=training.parts > 1)
                callbacks = _WithoutWaiting([supervisor], add_history=True, model=model)
                model.fit(dataset, callbacks=callbacks, shuffle=False, verbose=0)
    if training.worker_index == 0:
        summary = {
            **supervisor.finish(),
            "precision": precision,
            "train_pairs": len(examples.order.rows),
        }
        summary |= {"backend": keras.backend.backend(), "device": backend.device_name()}
        run_files.remove_own_files(run, [run.evaluations])  # They measured earlier checkpoints.
        artifacts.write_json(run.training_summary_file, summary)
        run.latest_checkpoint.unlink(missing_ok=True)


class _WithoutWaiting(keras.callbacks.CallbackList):
    """Passes losses on as tensors. Keras would read them, and so wait for the device every step."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        for callback in self.callbacks:
            callback.on_train_batch_end(batch, logs)


def _report_start(
    model: RegularizedMatcher, settings: Settings, steps: int, precision: str
) -> None:
    weights = sum(np.prod(weight.shape, dtype=int) for weight in model.matcher.trainable_weights)
    devices, name = settings.training.workers * settings.training.devices, backend.device_name()
    where = f"the {name}" if devices == 1 else f"{devices} {name}s"
    compiler = "JAX" if backend.ALWAYS_XLA else "XLA" if model.jit_compile else None
    log.info(
        f"Training {settings.name} ({weights:,} weights) for up to {steps:,} steps, "
        f"on {where} in {precision}{f', with {compiler}' if compiler else ''}."
    )


def _report_cut_pairs(batches: TrainingBatches) -> None:
    """Logs the share of pairs that a cross-encoder cuts, which ingest cannot know."""
    if batches.framing.joined:
        sides = (batches.tokens.token_ids_a, batches.tokens.token_ids_b)
        lengths = batches.framing.specials + sum(side.lengths(batches.order.rows) for side in sides)
        share = np.mean(lengths > batches.framing.max_length)
        log.info(f"Pairs cut at {batches.framing.max_length} tokens: {share:.1%} of train.")


def _step_input(batches: TrainingBatches, settings: Settings, step: int) -> Any:
    """Returns the step's batch, which also holds the critic's batches if it takes fresh ones."""
    rows, critic = [batches.rows_of(step)], settings.regularizer
    if isinstance(critic, WassersteinSettings) and critic.critic_batches == "fresh":
        reshuffled = dataclasses.replace(batches, seed=(settings.training.seed, 1))
        numbers = range(step * critic.critic_steps, (step + 1) * critic.critic_steps)
        rows += map(reshuffled.rows_of, numbers)
    (inputs, targets, weights), *fresh = batches.of_rows(rows)
    return inputs | ({CRITIC_BATCHES: tuple(fresh)} if fresh else {}), targets, weights
