"""Computes a cell's metric for each seed and each test item, from its runs' predictions."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.errors import UserError
from kmatch.metrics import significance
from kmatch.storage.results import PREDICTIONS, USUAL_PRECISION, precision_of, read_rows
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Ranking, Task, metric_of, task_for, task_of


@dataclasses.dataclass(frozen=True)
class Sample:
    """A cell's results. An item is a query or a pair, and a seed's metric is its row's mean."""

    seeds: list[int]
    values: np.ndarray  # [seeds, items]

    @property
    def by_seed(self) -> list[float]:
        return self.values.mean(axis=1).tolist()

    def minus(self, baseline: Self) -> significance.Estimate:
        """Returns the difference from `baseline`, with its interval and p-value."""
        return significance.difference(self.values, baseline.values, self.seeds == baseline.seeds)


@dataclasses.dataclass(frozen=True)
class Measure:
    """One metric on one split, which is computed the same way for every run that is compared."""

    task: Task
    pairs: Pairs
    split: str
    metric: str
    ranking_queries: str

    @classmethod
    def like(
        cls, run: Run, split: str, metric: str | None = None, ranking_queries: str | None = None
    ) -> Self:
        """Returns a measure that takes whatever is not given from the training of `run`."""
        task, trained = task_of(run), run.settings
        metric = metric or metric_of(run)
        if metric not in task.metric_names:
            usable = ", ".join(task.metric_names)
            raise UserError(f"These runs have no {metric}. Pass a `metric` of {usable}.")
        if ranking_queries and not isinstance(task, Ranking):
            raise UserError(f"`ranking_queries` does not apply to {task.name}.")
        if not run.has_split(split):
            raise UserError(f"{run.root} has no {split} split. Pass `split=dev`.")
        pairs = Pairs.open(run.pairs_of(split))
        task.require_measurable(pairs, f"The {split} split of {run.root}")
        queries = ranking_queries or trained["ranking_queries"]
        return cls(task_for(LabelSchema.of(run), queries), pairs, split, metric, queries)

    def sample(self, runs: Sequence[Run]) -> Sample:
        seeds = [run.settings["seed"] for run in runs]
        return Sample(seeds, np.stack([self._items(run) for run in runs]))

    def _items(self, run: Run) -> np.ndarray:
        """Returns a value for each item, whose mean is the run's metric."""
        return self.task.item_values(self.pairs, self._outputs(run), self.metric)

    def _outputs(self, run: Run) -> dict[str, np.ndarray]:
        """Reads the run's stored predictions back into the form that `Task.outputs` gives."""
        path = run.evaluation_of(self.split) / PREDICTIONS
        if (precision := precision_of(path.parent)) != USUAL_PRECISION:
            raise UserError(
                f"{path.parent} was scored with `precision={precision}`, and runs are compared in "
                f"{USUAL_PRECISION}. Run: kmatch evaluate `run_dir={run.root}` `split={self.split}`"
            )
        outputs: dict[str, list] = collections.defaultdict(list)
        try:
            for row in read_rows(path):
                if isinstance(self.task, Classification):
                    classes = self.task.classes
                    outputs["class_index"].append(classes.index(row["predicted_label"]))
                    outputs["probabilities"].append([row["probabilities"][c] for c in classes])
                outputs["score"].append(row["score"])
        except (ValueError, KeyError, TypeError):
            outputs.clear()
        if len(outputs["score"]) != len(self.pairs):
            raise UserError(f"{path} is damaged. Evaluate the run with `split={self.split}` again.")
        return {name: np.array(values) for name, values in outputs.items()}
