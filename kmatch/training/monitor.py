"""What a user watches: a progress bar, a line for each evaluation, and TensorBoard."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
from tensorboard.plugins.hparams import api as hparams
from tqdm import tqdm

from kmatch import backend
from kmatch.evaluation.results import fractions
from kmatch.regularizers import Wasserstein
from kmatch.settings.run import Settings
from kmatch.training.model import RegularizedMatcher

STEPS_PER_POINT = 10

log = logging.getLogger(__name__)


class Monitor:
    def __init__(
        self, folder: Path, settings: Settings, total_steps: int, pairs_per_step: float
    ) -> None:
        self.total_steps = total_steps
        self.pairs_per_step = pairs_per_step
        self._settings = settings
        self._folder = folder
        with backend.writing(folder):
            self._writer = tf.summary.create_file_writer(str(folder), flush_millis=10_000)
        self._bar = tqdm(
            total=total_steps,
            bar_format="{percentage:3.0f}%|{bar:30}| {n}/{total} steps, {remaining} left{postfix}",
            disable=None,  # Only on a terminal.
            leave=False,
        )
        self._since_point: list[tuple[dict[str, float], float]] = []
        self._since_evaluation: list[float] = []
        self._timed_steps, self._timed_seconds = 0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        with backend.writing(self._folder):
            self._writer.close()

    @contextlib.contextmanager
    def _writing(self, step: int) -> Iterator[None]:
        with backend.writing(self._folder), self._writer.as_default(step):
            yield

    def start(self, model: RegularizedMatcher, step: int) -> None:
        self._model = model
        self._first_step = step
        self._step_began = time.monotonic()
        values = {name: v for name, v in self._settings.flat().items() if v is not None}
        with self._writing(step):
            hparams.hparams(values)

    @property
    def pairs_per_second(self) -> float | None:
        """Of the steps alone: without evaluations, and without the first, which compiles."""
        if not self._timed_steps:
            return None
        return self.pairs_per_step * self._timed_steps / self._timed_seconds

    def next_step_begins(self) -> None:
        self._step_began = time.monotonic()

    def step_done(self, step: int, losses: dict[str, float]) -> None:
        seconds = time.monotonic() - self._step_began
        if step == self._first_step + 1:
            self._warm_at = time.monotonic()
            self._bar.initial = self._bar.n = self._bar.last_print_n = step
            self._bar.unpause()
        else:
            self._timed_steps += 1
            self._timed_seconds += seconds
            speed = f"{self.pairs_per_second:,.0f} pairs/s, loss {losses['loss']:.3f}"
            self._bar.set_postfix_str(speed, refresh=False)
            self._bar.update()
        self._since_point.append((losses, seconds))
        self._since_evaluation.append(losses["loss"])
        if step % STEPS_PER_POINT == 0 or step == self.total_steps:
            self._write_point(step)

    def evaluated(self, step: int, metrics: dict[str, Any], metric: str, is_best: bool) -> None:
        values = fractions(metrics)
        self._write(step, {f"dev/{name}": value for name, value in values.items()})
        parts = [f"step {step:>{len(f'{self.total_steps:,}')},}/{self.total_steps:,}"]
        if self._since_evaluation:
            parts.append(f"loss {np.mean(self._since_evaluation):.4f}")
            self._since_evaluation.clear()
        parts.append(f"dev {metric} {values.get(metric, np.nan):.4f}{'*' if is_best else ' '}")
        if self._timed_steps:
            pace = (time.monotonic() - self._warm_at) / self._timed_steps
            left = tqdm.format_interval(pace * (self.total_steps - step))
            parts.append(f"{self.pairs_per_second:,.0f} pairs/s  {left} left")
        log.info("  ".join(parts))

    def separated(self, step: int, distances: dict[str, float]) -> None:
        self._write(step, {f"separation/{name}": value for name, value in distances.items()})

    def _write_point(self, step: int) -> None:
        losses, seconds = zip(*self._since_point, strict=True)
        self._since_point.clear()
        scalars = {f"train/{name}": np.mean([one[name] for one in losses]) for name in losses[0]}
        scalars["train/learning_rate"] = self._model.optimizer.learning_rate
        scalars["train/pairs_per_second"] = self.pairs_per_step / np.mean(seconds)
        if isinstance(critic := self._model.regularizer, Wasserstein):
            weights = np.concatenate([weight.numpy().ravel() for weight in critic.weights])
            scalars["critic/clip"] = critic.clip
            scalars["critic/largest_weight"] = np.abs(weights).max()
            scalars["critic/share_at_clip"] = np.mean(np.abs(weights) >= np.float32(critic.clip))
            with self._writing(step):
                tf.summary.histogram("critic/weights", weights)
        self._write(step, scalars)

    def _write(self, step: int, scalars: dict[str, Any]) -> None:
        with self._writing(step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)
