"""The interface that every task implements."""

import dataclasses
from collections.abc import Mapping
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np

from kmatch.data.packing import Array
from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.errors import UserError
from kmatch.metrics.significance import pseudo_values
from kmatch.tasks.decision import ACCURACY, Decision

Outputs = dict[str, Array]


@dataclasses.dataclass(frozen=True)
class Task:
    """Says what a matcher's logits mean.

    `logits` are `[pairs, num_outputs]`, and `labels` are `[pairs]`, as ingest stored them. A method
    that takes `xp` computes with that array module: NumPy, or `keras.ops` inside a graph.
    Checkpoints store a task's fields, so a new field needs a default that changes nothing.
    """

    name: ClassVar[str]
    metric_names: ClassVar[tuple[str, ...]]  # Those that can choose a checkpoint, default first.

    @classmethod
    def for_labels(cls, schema: LabelSchema, ranking_queries: str) -> Self:
        raise NotImplementedError

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        fields = {f.name: stored[f.name] for f in dataclasses.fields(cls) if f.name in stored}
        return cls(**{name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()})

    def to_dict(self) -> dict[str, Any]:
        return {"task": self.name, **dataclasses.asdict(self)}

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def scores_a_match(self) -> bool:
        """Whether a higher score means a better match. It does not if no class is positive."""
        return True

    @property
    def has_match_logit(self) -> bool:
        """Whether the model has one logit, which says whether the pair matches."""
        return False

    def has_logits_like(self, other: "Task") -> bool:
        """Whether a model's logits for `other` mean the same for this task."""
        return type(self) is type(other) or (self.has_match_logit and other.has_match_logit)

    def default_metric(self, train: Pairs) -> str:
        """Returns the metric that suits these training labels."""
        return self.metric_names[0]

    def evidence(self, pairs: Pairs) -> int:
        """Counts what limits how well `pairs` can tell two models apart."""
        return len(pairs) // 2

    def losses(self, labels: Array, logits: Array, xp: ModuleType = np) -> Array:
        """Returns the loss of each pair."""
        raise NotImplementedError

    def is_positive(self, labels: Array) -> Array:
        """Returns whether each label means that its pair matches."""
        raise NotImplementedError

    def outputs(self, logits: Array, xp: ModuleType = np) -> Outputs:
        """Returns `score` and, for classification, `class_index` and `probabilities`."""
        raise NotImplementedError

    def metrics(self, pairs: Pairs, outputs: Outputs) -> dict[str, Any]:
        raise NotImplementedError

    def wrongness(self, pairs: Pairs, outputs: Outputs) -> np.ndarray:
        """Returns how confident a mistake each pair is, or 0 where it is no mistake."""
        raise NotImplementedError

    def item_values(self, pairs: Pairs, outputs: Outputs, metric: str) -> np.ndarray:
        """Returns values whose mean is the metric, and whose spread gives its interval."""

        def metric_of(kept: np.ndarray) -> float | None:
            labelled = dataclasses.replace(pairs, labels=pairs.labels[kept])
            return self.metrics(labelled, {name: v[kept] for name, v in outputs.items()})[metric]

        return pseudo_values(metric_of, len(pairs))

    def calibrated_loss(self, pairs: Pairs, outputs: Outputs) -> float:
        """Returns a smooth measure of error, which compares models on any scale."""
        raise NotImplementedError

    def calibrated(self, pairs: Pairs, logits: np.ndarray, decision: Decision = ACCURACY) -> Self:
        """Returns a copy whose scale and threshold are fitted to these held-out pairs."""
        raise NotImplementedError

    def with_threshold(self, threshold: float) -> Self:
        """Returns a copy that labels a pair positive from this score up."""
        raise UserError("`threshold` applies only to a model with two classes.")

    def why_unmeasurable(self, pairs: Pairs) -> str | None:
        """Says why metrics on `pairs` could not tell a good model from a bad one, if that is so."""
        return None if np.ptp(pairs.labels) else "all its pairs have the same label"

    def require_measurable(self, pairs: Pairs, name: str, remedy: str = "") -> None:
        """Refuses the pairs called `name` if their metrics would mean nothing."""
        if reason := self.why_unmeasurable(pairs):
            remedy = remedy or "Use a file with both pairs that match and pairs that do not."
            raise UserError(f"{name} cannot tell a good model from a bad one: {reason}. {remedy}")


def log_sum_exp(xp: ModuleType, logits: Array) -> Array:
    """Returns `[pairs]`. Subtracting each row's largest value keeps `exp` from overflowing."""
    largest = xp.max(logits, axis=1, keepdims=True)
    return largest[:, 0] + xp.log(xp.sum(xp.exp(logits - largest), axis=1))
