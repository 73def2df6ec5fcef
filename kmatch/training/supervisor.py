"""The Keras callback that evaluates on dev, saves checkpoints and stops training early."""

import dataclasses
import logging
import math
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kmatch import backend
from kmatch.data.pairs import Pairs
from kmatch.data.tokens import Tokens
from kmatch.errors import UserError
from kmatch.evaluation.scoring import FEATURES, Scorer, served_logits
from kmatch.evaluation.unreadable import UnreadableRule
from kmatch.matchers import saving
from kmatch.metrics.separation import probed_rows, separation
from kmatch.settings.training import STEPS_PER_EXECUTION_ON_GPU, TrainingSettings
from kmatch.storage import artifacts
from kmatch.storage.results import fractions
from kmatch.storage.run import Run
from kmatch.tasks import metric_of
from kmatch.tasks.decision import ACCURACY, Decision
from kmatch.tokenization.vocabulary import Vocabulary
from kmatch.training import resume_points
from kmatch.training.distribution import workers
from kmatch.training.finishing import dev_notes
from kmatch.training.model import RegularizedMatcher
from kmatch.training.monitor import Monitor

# Early stopping never ends a run sooner: with few pairs an epoch is a handful of steps, and dev
# can stand still for many epochs before the model has begun to learn.
FEWEST_STEPS = 200
# Guessing costs about 1. A run has diverged once dev's loss is above this and ten times its start.
DIVERGED_LOSS = 50.0

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Progress:
    """Holds how far training has come. A resume point stores it."""

    step: int = 0
    best_value: float = -math.inf
    best_loss: float = math.inf
    evaluations_since_best: int = 0
    first_loss: float = 0.0  # The matching loss of step 1.
    loss_sum: float = 0.0  # The matching losses since the last point of the history.
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)


class Supervisor(keras.callbacks.Callback):
    """Decides when to evaluate, save and stop, and does so from inside `fit`.

    It counts steps itself, since `fit` can neither start at a step nor evaluate within an epoch.
    Every worker has one, but only worker 0 evaluates and writes. On JAX, reading `self.model`
    copies the state out of the running loop, so most steps leave it alone.

    With `scores_start`, step 0 competes for the best checkpoint. With `keeps_last`, dev chooses
    nothing, since cross-validation has chosen `total_steps`.
    """

    def __init__(
        self,
        run: Run,
        settings: TrainingSettings,
        total_steps: int,
        steps_per_epoch: int,
        monitor: Monitor,
        scores_start: bool,
        keeps_last: bool,
    ) -> None:
        super().__init__()
        self.metric = metric_of(run)
        self.scores_start, self.keeps_last = scores_start, keeps_last
        self.run = run
        self.settings = settings
        self.total_steps = total_steps
        self.eval_steps = settings.eval_steps or steps_per_epoch
        self.monitor = monitor
        self.progress = Progress()
        self._queued: list[dict[str, Any]] = []  # The losses of steps that may still be running.
        usual = STEPS_PER_EXECUTION_ON_GPU if backend.device_name() == "GPU" else 1
        self._most_queued = settings.steps_per_execution or usual
        self._dev_pairs = Pairs.open(run.pairs_of("dev"))
        self._dev_tokens = Tokens.open(run.tokens_of("dev"))

    def start(self, model: RegularizedMatcher) -> int:
        """Attaches the model, resumes from any resume point, and returns the step to start at.

        A new run records its first features. It is also evaluated on dev if `scores_start` is set,
        or if there are no steps to take.
        """
        self.set_model(model)
        self._scorer = Scorer(model.matcher, ("logits", *FEATURES))
        self._unreadable = UnreadableRule.of(Vocabulary.load(self.run.tokens), model.task)
        self._saved_at = time.monotonic()
        if self.run.latest_checkpoint.exists():
            self.progress = Progress(**resume_points.restore(self.run, model))
            log.info(f"Resuming from step {self.progress.step:,}.")
        self.monitor.start(model, self.progress.step)
        if self.progress.step == 0 and self.settings.worker_index == 0:
            self._record(self.run.first_features)
        if self.total_steps == 0 or (self.progress.step == 0 and self.scores_start):
            self._evaluate_on_first_worker()
        self.monitor.next_step_begins()
        return self.progress.step

    @property
    def is_done(self) -> bool:
        return self.progress.step >= self._last_step

    @property
    def _last_step(self) -> int:
        out_of_patience = 0 < self.settings.patience <= self.progress.evaluations_since_best
        return min(FEWEST_STEPS, self.total_steps) if out_of_patience else self.total_steps

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._queued.append(logs)
        step = self.progress.step + len(self._queued)
        is_evaluation_due = step % self.eval_steps == 0 or step >= self._last_step
        is_full = len(self._queued) >= self._most_queued
        if not (is_evaluation_due or is_full or self.monitor.has_compiled):
            return
        self._count_queued_steps()
        if self.monitor.is_point_due:
            self.monitor.write_point(self.model)
        if is_evaluation_due:
            with self.model.averaged_weights():
                self._evaluate_on_first_worker()
            self.model.stop_training = self.is_done
        is_old = time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds
        if is_save_due := is_old and self.settings.worker_index == 0:
            resume_points.save(self.run, self.model, dataclasses.asdict(self.progress))
            self._saved_at = time.monotonic()
        if is_evaluation_due or is_save_due:
            self.monitor.next_step_begins()

    def _count_queued_steps(self) -> None:
        """Waits for the queued steps' losses, and stops training if one is not finite."""
        steps = backend.fetched(self._queued)
        self._queued.clear()
        for losses in steps:
            self.progress.step += 1
            for name in ("matching_loss", "distance"):
                if not math.isfinite(losses.get(name, 0)):
                    raise self._diverged(f"the {name.replace('_', ' ')} is {losses[name]}")
            if self.progress.step == 1:
                self.progress.first_loss = losses["matching_loss"]
            self.progress.loss_sum += losses["matching_loss"]
        self.monitor.steps_done(steps)

    def _evaluate_on_first_worker(self) -> None:
        self.progress.evaluations_since_best = workers.on_first(self.settings, self._evaluate)

    def _evaluate(self) -> int:
        """Scores dev, and saves a new best. Returns the number of evaluations since the best."""
        progress = self.progress
        pairs, tokens = self._dev_pairs, self._dev_tokens
        logits = served_logits(self._scorer.logits(tokens), pairs, tokens, None, self._unreadable)
        if not np.isfinite(logits).all():
            raise self._diverged("some scores on dev are not finite")
        # Runs of format 1 chose their thresholds for accuracy, whatever their metric.
        decision = Decision(self.metric) if "selection" in self.run.training_manifest else ACCURACY
        notes = dev_notes(self.model.task.calibrated(pairs, logits, decision), pairs, logits)
        metrics = notes["dev"]
        if progress.step and metrics["loss"] > max(DIVERGED_LOSS, 10 * progress.first_loss):
            raise self._diverged(f"the loss on dev is {metrics['loss']:.3g}")
        # The loss settles ties, which a small dev set makes common.
        value = -math.inf if metrics[self.metric] is None else metrics[self.metric]
        is_better = (value, -metrics["loss"]) > (progress.best_value, -progress.best_loss)
        is_best = is_better or self.keeps_last
        progress.evaluations_since_best += 1
        if is_best:
            progress.best_value, progress.best_loss = value, metrics["loss"]
            progress.evaluations_since_best = 0
            saving.save_matcher(
                self.run.best_checkpoint, self.model.matcher, step=progress.step, **notes
            )
        self._record(self.run.best_features if is_best else None, dev=fractions(metrics))
        self.monitor.evaluated(progress.step, metrics, self.metric, is_best and not self.keeps_last)
        return progress.evaluations_since_best

    def _record(self, features_file: Path | None, **measured: Any) -> None:
        """Adds a point to the history, with the distance between the sides on a sample of dev."""
        progress = self.progress
        features = self._scorer.features(self._dev_tokens, probed_rows(len(self._dev_pairs)))
        point = {"step": progress.step, **measured, "separation": separation(*features)}
        if progress.step:
            point["train_loss"] = progress.loss_sum / (progress.step - progress.history[-1]["step"])
        progress.loss_sum = 0.0
        progress.history = [*(p for p in progress.history if p["step"] < progress.step), point]
        artifacts.write_json(self.run.history, {"points": progress.history})
        if features_file:
            with artifacts.whole(features_file) as draft:
                np.save(draft, features)
        self.monitor.separated(progress.step, point["separation"])

    def _diverged(self, cause: str) -> UserError:
        kept = self.run.best_checkpoint.exists()
        return UserError(
            f"Training diverged at step {self.progress.step:,}: {cause}. Try a lower "
            "`learning_rate` or a weaker regularizer, with `overwrite=True` or another `run_dir`."
            + (f" The best checkpoint so far is kept in {self.run.root}." if kept else "")
        )
