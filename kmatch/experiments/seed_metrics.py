"""A group's metric, seed by seed and item by item, from its runs' predictions."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.errors import UserError
from kmatch.metrics import significance
from kmatch.metrics.pointwise import classification_metrics, regression_metrics
from kmatch.metrics.ranking import query_metrics
from kmatch.storage.results import PREDICTIONS, USUAL_PRECISION, precision_of, read_rows
from kmatch.storage.run import Run
from kmatch.tasks import task_of


def data_fingerprint(run: Run) -> str:
    return run.data_manifest["fingerprint"]


@dataclasses.dataclass(frozen=True)
class Sample:
    seeds: list[int]
    values: np.ndarray  # [seeds, items]

    @property
    def by_seed(self) -> list[float]:
        return self.values.mean(axis=1).tolist()

    def minus(self, baseline: Self) -> significance.Estimate:
        return significance.difference(self.values, baseline.values, self.seeds == baseline.seeds)


@dataclasses.dataclass(frozen=True)
class Measure:
    """One metric on one split, taken alike from every run, whatever each was trained with."""

    schema: LabelSchema
    pairs: Pairs
    split: str
    metric: str
    ranking_queries: str

    @classmethod
    def like(
        cls, run: Run, split: str, metric: str | None = None, ranking_queries: str | None = None
    ) -> Self:
        """What is not given is as in the training of `run`."""
        schema = LabelSchema.of(run)
        trained, usable = run.settings, task_of(run).metric_names
        metric = task_of(run).chosen_metric(metric or trained["metric"])
        if metric not in usable:
            raise UserError(f"These runs have no {metric}. Pass a `metric` of {', '.join(usable)}.")
        if ranking_queries and schema.task != "ranking":
            raise UserError(f"`ranking_queries` does not apply to {schema.task}.")
        if not run.has_split(split):
            raise UserError(f"{run.root} has no {split} split. Pass `split=dev`.")
        pairs = Pairs.open(run.pairs_of(split))
        task_of(run).require_measurable(pairs, f"The {split} split of {run.root}")
        return cls(schema, pairs, split, metric, ranking_queries or trained["ranking_queries"])

    def sample(self, runs: Sequence[Run]) -> Sample:
        seeds = [run.settings["seed"] for run in runs]
        return Sample(seeds, np.stack([self._items(run) for run in runs]))

    def _items(self, run: Run) -> np.ndarray:
        labels, classes = self.pairs.labels, self.schema.labels
        scores, predicted, probabilities = self._predictions(run)
        if self.schema.task == "ranking":
            by_query = query_metrics(labels, scores, self.pairs.groups, self.ranking_queries)
            if not len(by_query[self.metric]):
                raise UserError(f"No query of {self.split} counts. Pass `ranking_queries=all`.")
            return by_query[self.metric]
        if self.metric == "accuracy":
            return (predicted == labels).astype(np.float64)

        positive = classes.index(name) if (name := self.schema.positive_label) in classes else None

        def metric(kept: np.ndarray) -> float | None:
            if self.schema.task == "regression":
                return regression_metrics(labels[kept], scores[kept])[self.metric]
            outputs = predicted[kept], probabilities[kept], scores[kept]
            return classification_metrics(labels[kept], *outputs, classes, positive)[self.metric]

        return significance.pseudo_values(metric, len(labels))

    def _predictions(self, run: Run) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores and, for classification, the predicted classes and the probabilities."""
        path = run.evaluations / self.split / PREDICTIONS
        if (precision := precision_of(path.parent)) != USUAL_PRECISION:
            raise UserError(
                f"{path.parent} was scored with `precision={precision}`, and runs are compared in "
                f"{USUAL_PRECISION}. Run: kmatch evaluate `run_dir={run.root}` `split={self.split}`"
            )
        scores, predicted, probabilities = [], [], []
        try:
            for row in read_rows(path):
                scores.append(row["score"])
                if self.schema.task == "classification":
                    predicted.append(self.schema.labels.index(row["predicted_label"]))
                    probabilities.append([row["probabilities"][c] for c in self.schema.labels])
            is_whole = len(scores) == len(self.pairs)
        except (ValueError, KeyError, TypeError):
            is_whole = False
        if not is_whole:
            raise UserError(f"{path} is damaged. Evaluate the run with `split={self.split}` again.")
        return np.array(scores), np.array(predicted), np.array(probabilities)
