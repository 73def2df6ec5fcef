"""Predicting a number, such as how similar two sentences are."""

import dataclasses
from types import ModuleType
from typing import Any, Self

import numpy as np

from kmatch.data.packing import Array
from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.metrics.calibration import fit_line
from kmatch.metrics.pointwise import regression_metrics
from kmatch.tasks.decision import ACCURACY, Decision
from kmatch.tasks.task import Outputs, Task


@dataclasses.dataclass(frozen=True)
class Regression(Task):
    """Trains with the squared error. The score is on the labels' scale.

    Args:
        low: The lowest label. A logit of 0 stands for it, so that any scale trains alike.
        high: The highest label, for which a logit of 1 stands.
    """

    name = "regression"
    metric_names = ("spearman", "pearson")

    low: float = 0.0
    high: float = 1.0
    # These are fitted on dev, for a head whose logits are on another scale.
    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def for_labels(cls, schema: LabelSchema, ranking_queries: str) -> Self:
        return cls(*schema.label_range)

    def as_logits(self, labels: Array) -> Array:
        """Returns the logit that stands for each label."""
        return (labels - self.low) / (self.high - self.low)

    def losses(self, labels: Array, logits: Array, xp: ModuleType = np) -> Array:
        return xp.square(self.as_logits(labels) - logits[:, 0])

    def is_positive(self, labels: Array) -> Array:
        return labels > (self.low + self.high) / 2

    def outputs(self, logits: Array, xp: ModuleType = np) -> Outputs:
        shares = logits[:, 0] * self.slope + self.intercept
        return {"score": self.low + shares * (self.high - self.low)}

    def metrics(self, pairs: Pairs, outputs: Outputs) -> dict[str, Any]:
        return regression_metrics(pairs.labels, outputs["score"])

    def wrongness(self, pairs: Pairs, outputs: Outputs) -> np.ndarray:
        return np.abs(outputs["score"] - pairs.labels)

    def calibrated_loss(self, pairs: Pairs, outputs: Outputs) -> float:
        return float(np.mean(np.square(outputs["score"] - pairs.labels)))

    def calibrated(self, pairs: Pairs, logits: np.ndarray, decision: Decision = ACCURACY) -> Self:
        slope, intercept = fit_line(logits[:, 0], self.as_logits(pairs.labels))
        return dataclasses.replace(self, slope=slope, intercept=intercept)
