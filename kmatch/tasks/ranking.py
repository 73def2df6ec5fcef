"""Ordering the candidates of each query."""

import dataclasses
from types import ModuleType
from typing import Any, Self

import numpy as np

from kmatch.data.packing import Array
from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.metrics.ranking import listwise_loss, query_metrics, ranking_metrics
from kmatch.tasks.decision import ACCURACY, Decision
from kmatch.tasks.task import Outputs, Task, log_sum_exp


@dataclasses.dataclass(frozen=True)
class Ranking(Task):
    """Trains with cross-entropy on single pairs. The score is the model's logit.

    Args:
        top_grade: The best label. A label is a grade from 0, which is a wrong answer, up to this.
        ranking_queries: Which queries the metrics count: `answerable`, `mixed` or `all`.
    """

    name = "ranking"
    metric_names = ("map", "mrr", "ndcg@10", "p@1")

    top_grade: float = 1.0
    ranking_queries: str = "answerable"
    threshold: float | None = None  # For judging a pair alone. A ranking loss gives 0 no meaning.

    @classmethod
    def for_labels(cls, schema: LabelSchema, ranking_queries: str) -> Self:
        return cls(schema.label_range[1], ranking_queries)

    @property
    def has_match_logit(self) -> bool:
        return True

    def losses(self, labels: Array, logits: Array, xp: ModuleType = np) -> Array:
        softplus = log_sum_exp(xp, xp.concatenate([xp.zeros_like(logits), logits], axis=1))
        return softplus - labels / self.top_grade * logits[:, 0]

    def is_positive(self, labels: Array) -> Array:
        return labels > 0

    def outputs(self, logits: Array, xp: ModuleType = np) -> Outputs:
        return {"score": logits[:, 0]}

    def metrics(self, pairs: Pairs, outputs: Outputs) -> dict[str, Any]:
        return ranking_metrics(pairs.labels, outputs["score"], pairs.groups, self.ranking_queries)

    def wrongness(self, pairs: Pairs, outputs: Outputs) -> np.ndarray:
        """Returns how far each wrong answer scores above its query's best right one."""
        scores, right = outputs["score"], self.is_positive(pairs.labels)
        best_right = np.full(pairs.groups.max() + 1, np.nan)
        np.fmax.at(best_right, pairs.groups[right], scores[right])
        return np.fmax(scores - best_right[pairs.groups], 0)

    def evidence(self, pairs: Pairs) -> int:
        """Counts the queries that have a right answer."""
        return len(np.unique(pairs.groups[self.is_positive(pairs.labels)]))

    def item_values(self, pairs: Pairs, outputs: Outputs, metric: str) -> np.ndarray:
        scores = outputs["score"]
        return query_metrics(pairs.labels, scores, pairs.groups, self.ranking_queries)[metric]

    def calibrated_loss(self, pairs: Pairs, outputs: Outputs) -> float:
        return listwise_loss(pairs.labels, outputs["score"], pairs.groups)

    def calibrated(self, pairs: Pairs, logits: np.ndarray, decision: Decision = ACCURACY) -> Self:
        threshold = decision.threshold(logits[:, 0], self.is_positive(pairs.labels))
        return dataclasses.replace(self, threshold=threshold)

    def why_unmeasurable(self, pairs: Pairs) -> str | None:
        right = self.is_positive(pairs.labels)
        if np.isin(pairs.groups[right], pairs.groups[~right]).any():
            return None
        return "none of its queries has both a right and a wrong answer"
