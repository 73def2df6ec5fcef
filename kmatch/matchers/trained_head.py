"""This module maps the logits of a backbone's trained head to those that a run's labels need."""

import numpy as np
import scipy  # SciPy loads a submodule on its first use, which keeps this import cheap.

from kmatch.backbones.family import Weights
from kmatch.data.pairs import LabelSchema
from kmatch.tasks import Classification, task_for


def mixed(weights: Weights, mixing: np.ndarray | None) -> Weights:
    """Returns the weights with their last layer multiplied by `mixing` or, with none, removed."""
    others = {name: weight for name, weight in weights.items() if not name.startswith("logits/")}
    if mixing is None:
        return others
    return others | {name: weights[name] @ mixing for name in weights.keys() - others.keys()}


def mixing_by_names(head_labels: tuple[str, ...], schema: LabelSchema) -> np.ndarray | None:
    """Returns the matrix that maps a pretrained head's logits to those that the run needs.

    It is `[head's logits, run's logits]`. It reorders classes, or takes the difference of two.
    Returns None if the head's labels do not correspond to the run's.
    """
    task = task_for(schema)
    theirs = [label.casefold().removeprefix("label_") for label in head_labels]
    ours = [label.casefold() for label in schema.labels]
    if task.num_outputs > 1:
        same_classes = sorted(theirs) == sorted(ours)
        return np.equal.outer(theirs, ours).astype("float32") if same_classes else None
    if len(theirs) == 1:
        return np.ones((1, 1))
    if len(theirs) == 2 and task.has_match_logit:
        positive = (schema.positive_label or "1").casefold()
        if positive in theirs or theirs == ["0", "1"]:
            is_positive = np.equal(theirs, positive if positive in theirs else "1")
            return np.where(is_positive, 1.0, -1.0)[:, None]
    return None


def can_mix_by_examples(head_labels: tuple[str, ...], schema: LabelSchema) -> bool:
    """Whether the head judges entailment, and the run has as many classes or a single logit."""
    is_nli = "entailment" in map(str.casefold, head_labels)
    return is_nli and task_for(schema).num_outputs in (1, len(head_labels))


def mixing_by_examples(logits: np.ndarray, labels: np.ndarray, schema: LabelSchema) -> np.ndarray:
    """Returns a matrix like that of `mixing_by_names`, from the head's logits for some pairs.

    Classes are paired one to one. A single logit is one class against the others, either way up.
    So few choices are open that the head does not learn these pairs, which can still judge it.
    """
    task, count = task_for(schema), logits.shape[1]
    if task.num_outputs > 1:
        votes = scipy.special.softmax(logits, axis=1).T @ np.eye(count)[labels.astype(np.int64)]
        return np.eye(count)[scipy.optimize.linear_sum_assignment(votes, maximize=True)[1]]
    targets = task.is_positive(labels) if isinstance(task, Classification) else labels
    contrasts = (np.eye(count) * count - 1) / (count - 1)
    contrasts = np.hstack([contrasts, -contrasts])
    scores = logits @ contrasts
    agreement = (targets - targets.mean()) @ scores / np.maximum(scores.std(axis=0), 1e-6)
    return contrasts[:, [agreement.argmax()]]
