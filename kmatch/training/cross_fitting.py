"""Cross-validation: trains on all folds but one, so that every labelled pair gets held-out logits.

The pairs are train's followed by dev's. No model trains on dev, but its pairs are dealt into the
folds too, so that each is scored once.
"""

import dataclasses
import functools
import importlib.metadata
import logging
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from kmatch import backend
from kmatch.backbones import hub
from kmatch.data.folds import assign_folds, clusters_of
from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.data.tokens import Tokens
from kmatch.evaluation.held_out import best_of
from kmatch.evaluation.scoring import Scorer
from kmatch.settings.run import Settings, names
from kmatch.settings.training import DeviceSettings
from kmatch.storage import artifacts, cache
from kmatch.storage.run import Run
from kmatch.tasks import metric_of, task_for
from kmatch.training import stepping
from kmatch.training.examples import training_examples
from kmatch.training.finishing import judge_for
from kmatch.training.model import RegularizedMatcher
from kmatch.training.model_factory import assemble

Arrays = dict[str, np.ndarray]
_AFTER_THE_NETWORK = ("blend", "folds", "metric", "min_precision", "min_recall")

log = logging.getLogger(__name__)


def checkpoints_in(epochs: int) -> int:
    """Returns at how many evenly spaced points of training the held-out pairs are scored."""
    return min(max(epochs, 2), 4)


class CrossFitter:
    """Computes a run's held-out logits. They are cached, so work that was done is never repeated.

    Attributes:
        fold_of: The fold of each pair.
        steps: The steps of the run's own schedule that the checkpoints of a fold correspond to.
    """

    def __init__(self, run: Run, settings: Settings, folds: int) -> None:
        self.run, self.settings, self.folds = run, settings, folds
        self.schema = LabelSchema.of(run)
        self.task = task_for(self.schema, settings.training.ranking_queries)
        train, dev = (Pairs.open(run.pairs_of(split)) for split in ("train", "dev"))
        pairs, self._train_size = train.followed_by(dev), len(train)
        self.fold_of = assign_folds(pairs, clusters_of(pairs), folds)

        examples = training_examples(run, self.task, settings.training, np.zeros(len(train), bool))
        planned = stepping.planned_steps(examples, settings.training)
        self._fold_steps = -(-planned * (folds - 1) // folds)
        checkpoints = min(checkpoints_in(settings.training.epochs), self._fold_steps)
        self._shares = np.linspace(0, 1, checkpoints + 1)[1:]
        self.steps: list[int] = np.ceil(self._shares * planned).astype(int).tolist()
        self._precision = backend.resolve_precision(settings.training.precision)

    def at_start(self) -> tuple[np.ndarray, float]:
        """Returns the untrained network's logits for all pairs, and its pairs a second."""

        def compute() -> Arrays:
            self._reset()
            self._logits(np.arange(1))  # The first call traces the network.
            began = time.perf_counter()
            logits = self._logits(np.arange(len(self.fold_of)))
            return {
                "logits": logits,
                "speed": np.array(len(logits) / (time.perf_counter() - began)),
            }

        matcher = dataclasses.asdict(self.settings.matcher)
        found = self._cached(compute, self.settings.matcher.name, matcher)
        return found["logits"], float(found["speed"])

    def of_fold(self, fold: int) -> np.ndarray:
        """Returns `[len(steps), the fold's pairs, num_outputs]`, from a model without them."""
        ignored = (*_AFTER_THE_NETWORK, *names(DeviceSettings))
        settings = {name: v for name, v in self.settings.flat().items() if name not in ignored}
        return self._cached(lambda: self._train(fold), settings, self.folds, fold)["logits"]

    def by_step(self) -> dict[int, np.ndarray]:
        """Returns all pairs' held-out logits at each step that the run could keep, in order."""
        found = {0: self.at_start()[0]} if self.settings.is_pretrained or not self.steps else {}
        if self.steps:
            by_fold = np.concatenate([self.of_fold(fold) for fold in range(self.folds)], axis=1)
            places = np.argsort(np.argsort(self.fold_of, kind="stable"))
            found |= zip(self.steps, by_fold[:, places], strict=True)
        return found

    def _train(self, fold: int) -> Arrays:
        log.info(f"Cross-validating: fold {fold + 1} of {self.folds}, {self._fold_steps:,} steps.")
        training, is_held_out = self.settings.training, self.fold_of == fold
        examples = training_examples(self.run, self.task, training, is_held_out[: self._train_size])
        self._reset()
        due = np.ceil(self._shares * self._fold_steps).astype(int).tolist()
        recorder = _Recorder(due, lambda: self._logits(np.flatnonzero(is_held_out)))
        with stepping.on_devices(training):
            batches = stepping.batches_of(examples, self._model, training)
            steps = range(self._fold_steps)
            stepping.take_steps(self._model, batches, self.settings, steps, recorder)
        return {"logits": np.stack(recorder.recorded)}

    def _logits(self, rows: np.ndarray) -> np.ndarray:
        """Scores the pairs at the sorted `rows` with the model as it now is."""
        in_train = rows < self._train_size
        by_split = {"train": rows[in_train], "dev": rows[~in_train] - self._train_size}
        tokens = {split: Tokens.open(self.run.tokens_of(split)) for split in by_split}
        return np.concatenate([self._scorer.logits(tokens[s], own) for s, own in by_split.items()])

    @functools.cached_property
    def _model(self) -> RegularizedMatcher:
        """One model serves every fold, since tracing its step can take longer than a fold does."""
        with stepping.on_devices(self.settings.training):
            return assemble(self.settings, self.run, self.schema, self._precision, self._fold_steps)

    @functools.cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._model.matcher)

    @functools.cached_property
    def _initial_state(self) -> list[tuple[keras.Variable, np.ndarray | None]]:
        """Every variable that a step changes, with its first value, or None if that is zeros."""
        model = self._model
        frozen = set(map(id, model.matcher.non_trainable_weights))
        changing = [*model.variables, *model.non_trainable_variables, *model.optimizer.variables]
        values = ((each, each.numpy()) for each in changing if id(each) not in frozen)
        return [(each, value if value.any() else None) for each, value in values]

    def _reset(self) -> None:
        for variable, value in self._initial_state if self.steps else ():
            variable.assign(np.zeros(variable.shape, variable.dtype) if value is None else value)

    def _cached(self, compute: Callable[[], Arrays], *settings: Any) -> Arrays:
        training, tokenizing = self.settings.training, self.settings.matcher.tokenizing
        key = artifacts.fingerprint(
            settings,
            training.seed,
            self.run.tokens_manifest["fingerprint"],  # It covers the data and the first weights.
            artifacts.read_optional_json(self.run.teaching / artifacts.MANIFEST).get("fingerprint"),
            hub.revision_of(tokenizing["backbone"] or tokenizing["embeddings"]),
            [self._precision, keras.backend.backend(), backend.device_name()],
            importlib.metadata.version("kmatch"),
        )
        path = cache.cache_folder() / "held_out" / f"{key}.npz"
        if not path.exists():
            arrays: dict[str, Any] = compute()
            with artifacts.whole(path) as draft:
                np.savez(draft, **arrays)
        return dict(np.load(path))


class _Recorder(keras.callbacks.Callback):
    """Calls `score` after each of the steps that are `due`, with any averaged weights in place."""

    def __init__(self, due: list[int], score: Callable[[], np.ndarray]) -> None:
        super().__init__()
        self._due, self._score, self._step = due, score, 0
        self.recorded: list[np.ndarray] = []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._step += 1
        if self._step in self._due:
            with self.model.averaged_weights():
                self.recorded.append(self._score())


def cross_validated(run: Run, settings: Settings, folds: int) -> tuple[int, np.ndarray]:
    """Returns the step that does best in cross-validation, and all pairs' held-out logits there.

    The run stores both, so that it resumes without the cache or the backbone.
    """
    if not run.held_out.exists():
        fitter, metric = CrossFitter(run, settings, folds), metric_of(run)
        judge = judge_for(run, settings, fitter.task, metric, with_train=True)
        by_step = fitter.by_step()
        results = list(map(judge.cross_validate, by_step.values()))
        step = list(by_step)[best_of(results)]
        if len(results) > 1:
            values = (
                f"{r.value:.4f} at step {at:,}" for at, r in zip(by_step, results, strict=True)
            )
            log.info(f"Cross-validated {metric}: {', '.join(values)}. Step {step:,} is kept.")
        with artifacts.whole(run.held_out) as draft:
            np.savez(draft, step=step, logits=by_step[step])
    with np.load(run.held_out) as stored:
        return int(stored["step"]), stored["logits"]
