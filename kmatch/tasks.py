"""What a matcher's logits mean: the loss, the outputs and the metrics of each task."""

import dataclasses
from typing import Any, Self

import numpy as np
from keras import ops

from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.layers.layout import Tensor
from kmatch.metrics.calibration import choose_threshold, fit_line, fit_offsets, fit_temperature
from kmatch.metrics.pointwise import classification_metrics, regression_metrics
from kmatch.metrics.ranking import ranking_metrics


@dataclasses.dataclass(frozen=True)
class Task:
    """`logits` are `[pairs, num_outputs]`, and `labels` are `[pairs]`, as ingest stored them."""

    @property
    def num_outputs(self) -> int:
        return 1

    def losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        """A loss a pair."""
        raise NotImplementedError

    def is_positive(self, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def outputs(self, logits: Tensor) -> dict[str, Tensor]:
        """What users get: `score` and, for classification, `class_index` and `probabilities`."""
        raise NotImplementedError

    def metrics(self, pairs: Pairs, outputs: dict[str, np.ndarray]) -> dict[str, Any]:
        raise NotImplementedError

    def wrongness(self, pairs: Pairs, outputs: dict[str, np.ndarray]) -> np.ndarray:
        """For each pair, how confident a mistake it is. 0 where it is no mistake."""
        raise NotImplementedError

    def calibrated(self, pairs: Pairs, logits: np.ndarray) -> Self:
        """This task, with whatever it fits on dev fitted."""
        return self

    def output_arrays(self, logits: np.ndarray) -> dict[str, np.ndarray]:
        outputs = self.outputs(ops.convert_to_tensor(logits))
        return {name: ops.convert_to_numpy(output) for name, output in outputs.items()}

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def to_dict(self) -> dict[str, Any]:
        return {"task": self.name, **dataclasses.asdict(self)}


@dataclasses.dataclass(frozen=True)
class Classification(Task):
    """Two classes share one logit, which favours the positive class. More have one each."""

    classes: tuple[str, ...]
    positive_label: str | None = None
    temperature: float = 1.0
    threshold: float | None = None  # With two classes: the lowest score that is positive.
    offsets: tuple[float, ...] = ()  # Added to the logits, one each, before the temperature.

    def __post_init__(self) -> None:
        if len(self.classes) == 2 and self.positive_label is None:
            raise ValueError(f"Two classes need a `positive_label`. Received: {self.classes}")
        if self.positive_label not in (None, *self.classes):
            raise ValueError(
                f"`positive_label` must be one of {self.classes}. "
                f"Received: positive_label={self.positive_label!r}"
            )

    @property
    def positive(self) -> int | None:
        return None if self.positive_label is None else self.classes.index(self.positive_label)

    @property
    def num_outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    def losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return ops.sparse_categorical_crossentropy(
            ops.cast(labels, "int32"), self._class_logits(logits), from_logits=True
        )

    def is_positive(self, labels: Tensor) -> Tensor:
        return ops.equal(labels, self.positive)

    def outputs(self, logits: Tensor) -> dict[str, Tensor]:
        logits = self._class_logits(self.with_offsets(logits)) / self.temperature
        predicted = ops.argmax(logits, axis=1)
        scored = predicted[:, None] if self.positive is None else self.positive
        is_scored = ops.equal(ops.arange(len(self.classes)), scored)
        others = ops.logsumexp(ops.where(is_scored, -np.inf, logits), axis=1)
        score = ops.sum(ops.where(is_scored, logits, 0), axis=1) - others
        if self.threshold is not None and self.positive is not None:
            predicted = ops.where(score >= self.threshold, self.positive, 1 - self.positive)
        return {"score": score, "class_index": predicted, "probabilities": ops.softmax(logits)}

    def metrics(self, pairs: Pairs, outputs: dict[str, np.ndarray]) -> dict[str, Any]:
        predictions = outputs["class_index"], outputs["probabilities"], outputs["score"]
        return classification_metrics(pairs.labels, *predictions, self.classes, self.positive)

    def wrongness(self, pairs: Pairs, outputs: dict[str, np.ndarray]) -> np.ndarray:
        predicted = outputs["class_index"]
        confidence = outputs["probabilities"][np.arange(len(pairs)), predicted]
        return np.where(predicted == pairs.labels, 0, confidence)

    def calibrated(self, pairs: Pairs, logits: np.ndarray) -> Self:
        if len(self.classes) == 2:
            # The most accurate cut becomes a score of 0, so the label is the likelier class.
            cut = choose_threshold(logits[:, 0], pairs.labels == self.positive)
            task = dataclasses.replace(self, offsets=(-cut,), threshold=0.0)
        else:
            task = dataclasses.replace(self, offsets=fit_offsets(logits, pairs.labels))
        class_logits = ops.convert_to_numpy(task._class_logits(task.with_offsets(logits)))
        return dataclasses.replace(task, temperature=fit_temperature(class_logits, pairs.labels))

    def with_offsets(self, logits: Tensor) -> Tensor:
        return logits + np.array(self.offsets, "float32") if self.offsets else logits

    def _class_logits(self, logits: Tensor) -> Tensor:
        """`[pairs, classes]`"""
        return logits * ops.one_hot(self.positive, 2) if len(self.classes) == 2 else logits


@dataclasses.dataclass(frozen=True)
class Ranking(Task):
    """Cross-entropy on single pairs. A label is a grade, from 0 (wrong) to `top_grade`."""

    top_grade: float = 1.0
    ranking_queries: str = "answerable"
    threshold: float | None = None  # For judging a pair alone. A ranking loss gives 0 no meaning.

    def losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return ops.binary_crossentropy(labels / self.top_grade, logits[:, 0], from_logits=True)

    def is_positive(self, labels: Tensor) -> Tensor:
        return labels > 0

    def outputs(self, logits: Tensor) -> dict[str, Tensor]:
        return {"score": logits[:, 0]}

    def metrics(self, pairs: Pairs, outputs: dict[str, np.ndarray]) -> dict[str, Any]:
        return ranking_metrics(pairs.labels, outputs["score"], pairs.groups, self.ranking_queries)

    def wrongness(self, pairs: Pairs, outputs: dict[str, np.ndarray]) -> np.ndarray:
        """How far a wrong answer scores above its query's best right one."""
        scores, right = outputs["score"], pairs.labels > 0
        best_right = np.full(pairs.groups.max() + 1, np.nan)
        np.fmax.at(best_right, pairs.groups[right], scores[right])
        return np.fmax(scores - best_right[pairs.groups], 0)

    def calibrated(self, pairs: Pairs, logits: np.ndarray) -> Self:
        threshold = choose_threshold(logits[:, 0], self.is_positive(pairs.labels))
        return dataclasses.replace(self, threshold=threshold)


@dataclasses.dataclass(frozen=True)
class Regression(Task):
    """Squared error. Logits 0 and 1 stand for `low` and `high`, so any scale trains alike."""

    low: float = 0.0
    high: float = 1.0
    # A line fitted on dev, for a head whose logits are on another scale.
    slope: float = 1.0
    intercept: float = 0.0

    def losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return ops.square((labels - self.low) / (self.high - self.low) - logits[:, 0])

    def is_positive(self, labels: Tensor) -> Tensor:
        return labels > (self.low + self.high) / 2

    def outputs(self, logits: Tensor) -> dict[str, Tensor]:
        shares = logits[:, 0] * self.slope + self.intercept
        return {"score": self.low + shares * (self.high - self.low)}

    def metrics(self, pairs: Pairs, outputs: dict[str, np.ndarray]) -> dict[str, Any]:
        return regression_metrics(pairs.labels, outputs["score"])

    def wrongness(self, pairs: Pairs, outputs: dict[str, np.ndarray]) -> np.ndarray:
        return np.abs(outputs["score"] - pairs.labels)

    def calibrated(self, pairs: Pairs, logits: np.ndarray) -> Self:
        shares = (pairs.labels - self.low) / (self.high - self.low)
        slope, intercept = fit_line(logits[:, 0], shares)
        return dataclasses.replace(self, slope=slope, intercept=intercept)


def task_for(schema: LabelSchema, ranking_queries: str) -> Task:
    if schema.task == "classification":
        return Classification(schema.labels, schema.positive_label)
    if schema.task == "ranking":
        return Ranking(schema.label_range[1], ranking_queries)
    return Regression(*schema.label_range)


def task_from_dict(stored: dict[str, Any]) -> Task:
    fields = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
    kinds = {"classification": Classification, "ranking": Ranking, "regression": Regression}
    return kinds[str(fields.pop("task"))](**fields)
