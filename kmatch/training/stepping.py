"""Takes training steps with Keras' `fit`, for a run's model and for cross-validation's alike."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import keras

from kmatch import backend
from kmatch.data.batching import TrainingBatches
from kmatch.settings.regularizers import WassersteinSettings
from kmatch.settings.run import Settings
from kmatch.settings.training import TrainingSettings
from kmatch.training.critic_passes import CriticPasses
from kmatch.training.distribution.devices import memory_remedy
from kmatch.training.examples import Examples
from kmatch.training.model import CRITIC_BATCHES, RegularizedMatcher


def planned_steps(examples: Examples, settings: TrainingSettings) -> int:
    """Returns the length of the learning rate's schedule."""
    steps = settings.epochs * examples.order.steps
    return steps if settings.max_steps is None else min(steps, settings.max_steps)


@contextlib.contextmanager
def on_devices(settings: TrainingSettings) -> Iterator[None]:
    """Sets up the devices and XLA, and turns running out of memory into a `UserError`.

    Build and train the model inside this block.
    """
    with (
        backend.within_memory(memory_remedy(settings)),
        backend.distributed(settings.devices),
        backend.allowing_xla(settings.xla is not False),
    ):
        yield


def batches_of(
    examples: Examples, model: RegularizedMatcher, settings: TrainingSettings
) -> TrainingBatches:
    return TrainingBatches(
        examples.tokens,
        examples.targets,
        examples.order,
        model.matcher.framing,
        seed=(settings.seed, 0),
        few_sizes=model.jit_compile,
        parts=settings.parts,
        own_parts=settings.own_parts,
    )


def take_steps(
    model: RegularizedMatcher,
    batches: TrainingBatches,
    settings: Settings,
    steps: range,
    callback: keras.callbacks.Callback,
) -> None:
    """Trains on the batches that `steps` numbers, and calls `callback` after each."""
    batch_at = functools.partial(_step_input, batches, settings)
    dataset = backend.prefetched(batch_at, steps, in_parts=settings.training.parts > 1)
    called = [callback]
    if passes := settings.regularizer.epoch_passes:
        called.append(CriticPasses(model, batches, passes, steps.start))
    callbacks = _WithoutWaiting(called, add_history=True, model=model)
    model.fit(dataset, callbacks=callbacks, shuffle=False, verbose=0)


class _WithoutWaiting(keras.callbacks.CallbackList):
    """Passes losses on as tensors. Keras would read them, and so wait for the device every step."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        for callback in self.callbacks:
            callback.on_train_batch_end(batch, logs)


def _step_input(batches: TrainingBatches, settings: Settings, step: int) -> Any:
    """Returns the step's batch, which also holds the critic's batches if it takes fresh ones."""
    rows, critic = [batches.rows_of(step)], settings.regularizer
    if isinstance(critic, WassersteinSettings) and critic.critic_batches == "fresh":
        reshuffled = dataclasses.replace(batches, seed=(settings.training.seed, 1))
        numbers = range(step * critic.critic_steps, (step + 1) * critic.critic_steps)
        rows += map(reshuffled.rows_of, numbers)
    (inputs, targets, weights), *fresh = batches.of_rows(rows)
    return inputs | ({CRITIC_BATCHES: tuple(fresh)} if fresh else {}), targets, weights
