"""Trains the critic between epochs, as the code of DDR-Match's authors does."""

from typing import Any

import keras
import numpy as np

from kmatch.data.batching import TrainingBatches
from kmatch.data.shuffling import Shuffled
from kmatch.evaluation.scoring import FEATURES, Scorer
from kmatch.training.model import RegularizedMatcher, as_targets

PAIRS_PER_UPDATE = 1024


class CriticPasses(keras.callbacks.Callback):
    """Before each epoch, takes the critic over all of train `passes` times, or twice that at first.

    The matcher stands still meanwhile, so its features are computed once for all the passes.
    """

    def __init__(
        self, model: RegularizedMatcher, batches: TrainingBatches, passes: int, first_step: int
    ) -> None:
        super().__init__()
        self._batches, self._passes, self._first_step = batches, passes, first_step
        self._scorer = Scorer(model.matcher, FEATURES)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        batches = self._batches
        epoch, index = divmod(self._first_step + batch, batches.order.steps)
        if index:
            return
        model = self.model  # On JAX, this brings the weights out of the running loop.
        steps = range(epoch * batches.order.steps, (epoch + 1) * batches.order.steps)
        rows = np.concatenate([batches.rows_of(step) for step in steps])
        features = self._scorer.features(batches.tokens, rows)
        order = Shuffled(np.arange(len(rows)), PAIRS_PER_UPDATE)
        for _ in range(self._passes if epoch else 2 * self._passes):
            for number in range(order.steps):
                places = order.rows_of(number, (*batches.seed, epoch))
                sides = map(keras.ops.convert_to_tensor, features[:, places])
                fields = {name: values[rows[places]] for name, values in batches.targets.items()}
                model.critic_step(dict(zip(FEATURES, sides, strict=True)), as_targets(fields))
