"""Predicting one of several classes, such as entailment or "duplicate"."""

import dataclasses
from types import ModuleType
from typing import Any, Self

import numpy as np
import scipy  # SciPy loads a submodule on its first use, which keeps this import cheap.

from kmatch.data.packing import Array
from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.metrics.calibration import fit_offsets, fit_temperature
from kmatch.metrics.pointwise import classification_metrics
from kmatch.tasks.decision import ACCURACY, Decision
from kmatch.tasks.task import Outputs, Task, log_sum_exp

RARE_SHARE = 0.25  # A class with less of the pairs is rare: ignoring it gives a high accuracy.


@dataclasses.dataclass(frozen=True)
class Classification(Task):
    """Trains with cross-entropy. The score is the log-odds of the positive class.

    Two classes share one logit, which favours the positive class. More classes have one each.

    Args:
        classes: The names of the classes, sorted. A label is an index into them.
        positive_label: The class that means a match. Two classes require one.
    """

    name = "classification"
    metric_names = ("accuracy", "f1", "macro_f1", "auc")

    classes: tuple[str, ...]
    positive_label: str | None = None
    temperature: float = 1.0
    threshold: float | None = None  # With two classes, the lowest score that is positive.
    offsets: tuple[float, ...] = ()  # One is added to each logit, before the temperature divides.

    def __post_init__(self) -> None:
        if len(self.classes) == 2 and self.positive_label is None:
            raise ValueError(f"Two classes need a `positive_label`. Received: {self.classes}")
        if self.positive_label not in (None, *self.classes):
            raise ValueError(
                f"`positive_label` must be one of {self.classes}. "
                f"Received: positive_label={self.positive_label!r}"
            )

    @classmethod
    def for_labels(cls, schema: LabelSchema, ranking_queries: str) -> Self:
        return cls(schema.labels, schema.positive_label)

    @property
    def positive(self) -> int | None:
        """The index of the positive class, if there is one."""
        return None if self.positive_label is None else self.classes.index(self.positive_label)

    @property
    def num_outputs(self) -> int:
        return 1 if self.has_match_logit else len(self.classes)

    @property
    def scores_a_match(self) -> bool:
        return self.positive is not None

    @property
    def has_match_logit(self) -> bool:
        return len(self.classes) == 2

    def has_logits_like(self, other: Task) -> bool:
        if isinstance(other, Classification):
            return (self.classes, self.positive_label) == (other.classes, other.positive_label)
        return super().has_logits_like(other)

    def default_metric(self, train: Pairs) -> str:
        """Returns F1 if one of two classes is rare. If that is the negative one, both F1s count."""
        share = np.mean(self.is_positive(train.labels)) if self.has_match_logit else 0.5
        return "f1" if share < RARE_SHARE else "macro_f1" if share > 1 - RARE_SHARE else "accuracy"

    def evidence(self, pairs: Pairs) -> int:
        """Counts the pairs outside the commonest class."""
        return len(pairs) - int(np.bincount(pairs.labels.astype(np.int64)).max())

    def losses(self, labels: Array, logits: Array, xp: ModuleType = np) -> Array:
        logits = self._class_logits(logits)
        is_true = xp.equal(xp.arange(len(self.classes)), labels[:, None])
        return log_sum_exp(xp, logits) - xp.sum(xp.where(is_true, logits, 0), axis=1)

    def is_positive(self, labels: Array) -> Array:
        return labels == self.positive

    def outputs(self, logits: Array, xp: ModuleType = np) -> Outputs:
        logits = self._class_logits(self.with_offsets(logits)) / self.temperature
        predicted = xp.argmax(logits, axis=1)
        scored = predicted[:, None] if self.positive is None else self.positive
        is_scored = xp.equal(xp.arange(len(self.classes)), scored)
        others = log_sum_exp(xp, xp.where(is_scored, -np.inf, logits))
        score = xp.sum(xp.where(is_scored, logits, 0), axis=1) - others
        if self.threshold is not None:
            predicted = self.by_threshold(score, xp)
        odds = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
        probabilities = odds / xp.sum(odds, axis=1, keepdims=True)
        return {"score": score, "class_index": predicted, "probabilities": probabilities}

    def by_threshold(self, scores: Array, xp: ModuleType = np) -> Array:
        """Returns the index of the class that each score stands for, of two classes."""
        positive = self.positive or 0
        return xp.where(scores >= self.threshold, positive, 1 - positive)

    def describe_threshold(self) -> str:
        """Spells out the threshold, since its log-odds are easily taken for a probability."""
        probability = scipy.special.expit(self.threshold)
        return f"a score of {self.threshold:.4g} (a probability of {probability:.2f})"

    def metrics(self, pairs: Pairs, outputs: Outputs) -> dict[str, Any]:
        predictions = outputs["class_index"], outputs["probabilities"], outputs["score"]
        return classification_metrics(pairs.labels, *predictions, self.classes, self.positive)

    def wrongness(self, pairs: Pairs, outputs: Outputs) -> np.ndarray:
        predicted = outputs["class_index"]
        confidence = outputs["probabilities"][np.arange(len(pairs)), predicted]
        return np.where(predicted == pairs.labels, 0, confidence)

    def item_values(self, pairs: Pairs, outputs: Outputs, metric: str) -> np.ndarray:
        if metric == "accuracy":
            return (outputs["class_index"] == pairs.labels).astype(np.float64)
        return super().item_values(pairs, outputs, metric)

    def calibrated_loss(self, pairs: Pairs, outputs: Outputs) -> float:
        return self.metrics(pairs, outputs)["log_loss"]

    def calibrated(self, pairs: Pairs, logits: np.ndarray, decision: Decision = ACCURACY) -> Self:
        if not self.has_match_logit:
            return self._with_scale(fit_offsets(logits, pairs.labels), pairs, logits)
        positives = self.is_positive(pairs.labels)
        if decision.is_for_accuracy and not decision.by_probabilities:
            # The most accurate cut becomes a score of 0, so the label is the likelier class.
            offset = -decision.threshold(logits[:, 0], positives)
        else:
            by_class = fit_offsets(self._class_logits(logits), pairs.labels) or (0.0, 0.0)
            offset = (by_class[1] - by_class[0]) * (1 if self.positive else -1)
        task = self._with_scale((offset,), pairs, logits)
        if decision.is_for_accuracy:
            return dataclasses.replace(task, threshold=0.0)
        outputs = task.outputs(logits)
        if decision.by_probabilities and not decision.is_bounded:
            positives = outputs["probabilities"][:, self.positive]
        return dataclasses.replace(task, threshold=decision.threshold(outputs["score"], positives))

    def with_threshold(self, threshold: float) -> Self:
        if not self.has_match_logit:
            return super().with_threshold(threshold)
        return dataclasses.replace(self, threshold=float(threshold))

    def _with_scale(self, offsets: tuple[float, ...], pairs: Pairs, logits: np.ndarray) -> Self:
        """Returns a copy with these offsets, and the temperature that then fits the pairs best."""
        task = dataclasses.replace(self, offsets=offsets)
        temperature = fit_temperature(task._class_logits(task.with_offsets(logits)), pairs.labels)
        return dataclasses.replace(task, temperature=temperature)

    def with_offsets(self, logits: Array) -> Array:
        return logits + np.array(self.offsets, "float32") if self.offsets else logits

    def _class_logits(self, logits: Array) -> Array:
        """Returns `[pairs, classes]`. Of two classes, the negative one has the logit 0."""
        return (
            logits * np.eye(2, dtype="float32")[self.positive] if self.has_match_logit else logits
        )
