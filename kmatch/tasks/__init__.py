"""What a model predicts. A task gives logits their loss, their score and their metrics.

Nothing here imports Keras, so a task can be used wherever NumPy is installed.
"""

from collections.abc import Mapping
from typing import Any

from kmatch.data.pairs import LabelSchema
from kmatch.storage.run import Run
from kmatch.tasks.classification import Classification
from kmatch.tasks.ranking import Ranking
from kmatch.tasks.regression import Regression
from kmatch.tasks.task import Task

BY_NAME: dict[str, type[Task]] = {kind.name: kind for kind in (Classification, Ranking, Regression)}

__all__ = ["BY_NAME", "Classification", "Ranking", "Regression", "Task"]


def task_for(schema: LabelSchema, ranking_queries: str = "answerable") -> Task:
    """Returns the task that the labels describe, with nothing yet fitted on dev."""
    return BY_NAME[schema.task].for_labels(schema, ranking_queries)


def task_of(run: Run) -> Task:
    """Returns the task of a run's data. A checkpoint stores its own, calibrated copy."""
    return task_for(LabelSchema.of(run))


def metric_of(run: Run) -> str:
    """Returns the metric that chooses a run's checkpoint, once its training has begun."""
    if selection := run.training_manifest.get("selection"):
        return selection["metric"]
    return run.settings["metric"] or task_of(run).metric_names[0]  # Format 1 had this rule.


def task_from_dict(stored: Mapping[str, Any]) -> Task:
    """Rebuilds a task from `Task.to_dict`, or from an export's metadata, which has more keys."""
    return BY_NAME[stored["task"]].from_dict(stored)
