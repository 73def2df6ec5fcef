"""Shows how training goes, in a progress bar, a line for each evaluation, and TensorBoard."""

import logging
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from kmatch.regularizers import Wasserstein
from kmatch.settings.run import Settings
from kmatch.storage.events import EventFile
from kmatch.storage.results import fractions
from kmatch.training.model import RegularizedMatcher

STEPS_PER_POINT = 10

log = logging.getLogger(__name__)


class Monitor:
    """Reports steps and evaluations as they happen. TensorBoard's events go in any `folder`."""

    def __init__(
        self, folder: Path | None, settings: Settings, total_steps: int, pairs_per_step: float
    ) -> None:
        self.total_steps = total_steps
        self.pairs_per_step = pairs_per_step
        self._settings = settings
        self._events = EventFile(folder)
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
        self._events.close()

    def start(self, model: RegularizedMatcher, step: int) -> None:
        self._model = model
        self._traces = model.traces
        self._step = self._point_step = step
        values = {name: v for name, v in self._settings.flat().items() if v is not None}
        self._events.settings(step, values)

    @property
    def pairs_per_second(self) -> float | None:
        """The speed of training, not counting evaluations or the steps that compile."""
        if not self._timed_steps:
            return None
        return self.pairs_per_step * self._timed_steps / self._timed_seconds

    @property
    def has_compiled(self) -> bool:
        """Whether the step has been traced again since the last steps were reported."""
        return self._model.traces > self._traces

    def next_step_begins(self) -> None:
        self._step_began = time.monotonic()

    def steps_done(self, losses: list[dict[str, float]]) -> None:
        seconds = time.monotonic() - self._step_began
        self._step_began += seconds
        self._step += len(losses)
        if self.has_compiled and not self._timed_steps:
            self._warm_step, self._warm_at = self._step, time.monotonic()
            self._bar.initial = self._bar.n = self._bar.last_print_n = self._step
            self._bar.unpause()
        else:
            if not self.has_compiled:
                self._timed_steps += len(losses)
                self._timed_seconds += seconds
            speed = f"{self.pairs_per_second:,.0f} pairs/s, loss {losses[-1]['loss']:.3f}"
            self._bar.set_postfix_str(speed, refresh=False)
            self._bar.update(len(losses))
        self._traces = self._model.traces
        self._since_point += [(one, seconds / len(losses)) for one in losses]
        self._since_evaluation += [one["loss"] for one in losses]

    def evaluated(self, step: int, metrics: dict[str, Any], metric: str, is_best: bool) -> None:
        values = fractions(metrics)
        self._events.scalars(step, {f"dev/{name}": value for name, value in values.items()})
        parts = [f"step {step:>{len(f'{self.total_steps:,}')},}/{self.total_steps:,}"]
        if self._since_evaluation:
            parts.append(f"loss {np.mean(self._since_evaluation):.4f}")
            self._since_evaluation.clear()
        parts.append(f"dev {metric} {values.get(metric, np.nan):.4f}{'*' if is_best else ' '}")
        if self._timed_steps:
            pace = (time.monotonic() - self._warm_at) / (step - self._warm_step)
            left = tqdm.format_interval(pace * (self.total_steps - step))
            parts.append(f"{self.pairs_per_second:,.0f} pairs/s  {left} left")
        if self._settings.matcher.has_network:
            log.info("  ".join(parts))

    def separated(self, step: int, distances: dict[str, float]) -> None:
        self._events.scalars(step, {f"separation/{name}": v for name, v in distances.items()})

    @property
    def is_point_due(self) -> bool:
        """Whether it is time to add a point to TensorBoard's training curves."""
        has_passed_one = self._step // STEPS_PER_POINT > self._point_step // STEPS_PER_POINT
        return has_passed_one or self._step == self.total_steps

    def write_point(self, model: RegularizedMatcher) -> None:
        """Logs the mean losses since the last point, the learning rate and the critic's weights."""
        step = self._point_step = self._step
        losses, seconds = zip(*self._since_point, strict=True)
        self._since_point.clear()
        scalars = {f"train/{name}": np.mean([one[name] for one in losses]) for name in losses[0]}
        scalars["train/learning_rate"] = model.optimizer.learning_rate
        scalars["train/pairs_per_second"] = self.pairs_per_step / np.mean(seconds)
        if isinstance(critic := model.regularizer, Wasserstein):
            weights = np.concatenate([weight.numpy().ravel() for weight in critic.weights])
            scalars["critic/clip"] = critic.clip
            scalars["critic/largest_weight"] = np.abs(weights).max()
            scalars["critic/share_at_clip"] = np.mean(np.abs(weights) >= np.float32(critic.clip))
            self._events.histogram(step, "critic/weights", weights)
        self._events.scalars(step, scalars)
