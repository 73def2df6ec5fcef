"""Training a run from its artifacts, from the start or from where it stopped."""

import dataclasses
import functools
import logging
from typing import Any

import numpy as np

from kmatch import artifacts, backend
from kmatch.artifacts import Run
from kmatch.data.batching import TrainingBatches, epoch_steps
from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.data.tokens import Tokens
from kmatch.settings.regularizers import WassersteinSettings
from kmatch.settings.run import Settings
from kmatch.settings.training import TrainingSettings
from kmatch.training.assembly import assemble
from kmatch.training.model import CRITIC_BATCHES
from kmatch.training.monitor import Monitor
from kmatch.training.supervisor import Supervisor

log = logging.getLogger(__name__)


def fit(run: Run, settings: Settings, schema: LabelSchema) -> None:
    """Leaves the best checkpoint and, at the end, a summary in `run.training`."""
    training = settings.training
    pairs = Pairs.open(run.data / "train")
    rows = _training_rows(pairs, schema, training)
    steps_per_epoch = epoch_steps(len(rows), training.batch_size)
    total_steps = training.epochs * steps_per_epoch
    if training.max_steps is not None:
        total_steps = min(total_steps, training.max_steps)

    precision = backend.resolve_precision(training.precision) if total_steps else "float32"
    model = assemble(settings, run.tokens, schema, precision, total_steps)
    batches = TrainingBatches(
        Tokens.open(run.tokens / "train"),
        pairs.labels,
        rows,
        model.matcher.framing,
        training.batch_size,
        seed=(training.seed, 0),
        few_sizes=training.xla,
    )
    _report_cut_pairs(batches)
    weights = sum(np.prod(weight.shape, dtype=int) for weight in model.matcher.trainable_weights)
    log.info(
        f"Training {settings.name} ({weights:,} weights) for up to {total_steps:,} steps, "
        f"on the {backend.device_name()} in {precision}."
    )

    monitor = Monitor(run.tensorboard, settings, total_steps, len(rows) / steps_per_epoch)
    supervisor = Supervisor(run, training, total_steps, steps_per_epoch, monitor)
    with monitor:
        first_step = supervisor.start(model)
        if not supervisor.is_done:
            steps = range(first_step, total_steps)
            dataset = backend.prefetched(functools.partial(_step_input, batches, settings), steps)
            model.fit(dataset, callbacks=[supervisor], shuffle=False, verbose=0)
    summary = {**supervisor.finish(), "precision": precision, "train_pairs": len(rows)}
    artifacts.write_json(run.training / artifacts.SUMMARY, summary)
    artifacts.remove(run.latest_checkpoint)


def _training_rows(pairs: Pairs, schema: LabelSchema, settings: TrainingSettings) -> np.ndarray:
    if schema.task != "ranking" or settings.train_unanswerable:
        return np.arange(len(pairs))
    rows = np.flatnonzero(np.isin(pairs.groups, pairs.groups[pairs.labels > 0]))
    if len(rows) < len(pairs):
        log.info(
            f"Training on the {len(rows):,} of {len(pairs):,} pairs whose query has a right "
            "answer. --train_unanswerable uses them all."
        )
    return rows


def _report_cut_pairs(batches: TrainingBatches) -> None:
    """Ingest counts the texts that are too long. Two that each fit may not fit together."""
    if batches.framing.joined:
        sides = (batches.tokens.token_ids_a, batches.tokens.token_ids_b)
        lengths = batches.framing.specials + sum(side.lengths(batches.rows) for side in sides)
        share = np.mean(lengths > batches.framing.max_length)
        log.info(f"Pairs cut at {batches.framing.max_length} tokens: {share:.1%} of train.")


def _step_input(batches: TrainingBatches, settings: Settings, step: int) -> Any:
    """The step's batch, with the critic's own batches inside if it takes fresh ones."""
    inputs, labels, weights = batches[step]
    critic = settings.regularizer
    if isinstance(critic, WassersteinSettings) and critic.critic_batches == "fresh":
        reshuffled = dataclasses.replace(batches, seed=(settings.training.seed, 1))
        numbers = range(step * critic.critic_steps, (step + 1) * critic.critic_steps)
        inputs[CRITIC_BATCHES] = tuple(reshuffled[number] for number in numbers)
    return inputs, labels, weights
