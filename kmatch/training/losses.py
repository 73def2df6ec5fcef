"""The matching loss: pointwise, pairwise, listwise or in-batch, with optional distillation."""

import dataclasses

from keras import ops

from kmatch.layers.layout import Tensor
from kmatch.layers.masked import LOWEST, unit_length
from kmatch.regularizers.distance import shares_of
from kmatch.settings.training import LOSSES
from kmatch.tasks import Task

Fields = dict[str, Tensor]
IN_BATCH_SCALE = 20.0  # Turns cosines into logits.


@dataclasses.dataclass(frozen=True)
class MatchingLoss:
    """Computes the loss of a batch from the matcher's outputs and the batch's targets.

    The targets always hold `labels` and `weights`. Some kinds of loss need more:

        groups            the query of each pair, for `pairwise` and `listwise`
        topics_a and _b   numbers that are equal for texts known to match, for `in_batch`
        teacher_logits    `[pairs, num_outputs]`, for distillation
        is_labelled       0 for a pair that has no label, if there are any

    Args:
        kind: One of `pointwise`, `pairwise`, `listwise` and `in_batch`.
        teacher_weight: The share of the loss that goes to imitating a teacher's logits.
    """

    kind: str = "pointwise"
    teacher_weight: float = 0.0

    def __post_init__(self) -> None:
        if self.kind not in LOSSES:
            raise ValueError(f"`kind` must be one of {LOSSES}. Received: kind={self.kind!r}")

    def __call__(self, task: Task, outputs: Fields, targets: Fields) -> Tensor:
        weights = targets["weights"]
        on_labels = self._on_labels(task, outputs, targets, weights * is_labelled(targets))
        if not self.teacher_weight:
            return on_labels
        groups = None if self.kind == "pointwise" else targets.get("groups")
        imitation = imitation_loss(outputs["logits"], targets["teacher_logits"], weights, groups)
        return (1 - self.teacher_weight) * on_labels + self.teacher_weight * imitation

    def _on_labels(self, task: Task, outputs: Fields, targets: Fields, weights: Tensor) -> Tensor:
        labels, logits = targets["labels"], outputs["logits"]
        if self.kind == "pointwise":
            return _mean(task.losses(labels, logits, ops), weights)
        if self.kind == "in_batch":
            anchors = ops.where(task.is_positive(labels), weights, 0)
            is_negative = ops.not_equal(targets["topics_a"][:, None], targets["topics_b"])
            sides = outputs["features_a"], outputs["features_b"]
            return in_batch_loss(*sides, anchors, is_negative & (weights > 0))
        of_lists = pairwise_loss if self.kind == "pairwise" else listwise_loss
        return of_lists(logits[:, 0], labels, _together(targets["groups"], weights))


def is_labelled(targets: Fields) -> Tensor:
    """Returns 1 for each pair that has a label, and 0 for one that has none."""
    return ops.cast(targets.get("is_labelled", 1), "float32")


def pairwise_loss(scores: Tensor, grades: Tensor, together: Tensor) -> Tensor:
    """Returns RankNet's logistic loss over each better and worse candidate of one query.

    `together` is `[pairs, pairs]`, and is 1 where two pairs share a query. Queries count equally.
    """
    ordered = together * ops.cast(grades[:, None] > grades, "float32")
    in_query = ops.sum(together * ops.sum(ordered, axis=1), axis=1, keepdims=True)
    return _mean(ops.softplus(scores - scores[:, None]), ops.divide_no_nan(ordered, in_query))


def listwise_loss(scores: Tensor, grades: Tensor, together: Tensor) -> Tensor:
    """Returns the cross-entropy between each query's normalized grades and its scores' softmax."""
    log_total = ops.logsumexp(ops.where(together > 0, scores, LOWEST), axis=1)
    shares = ops.divide_no_nan(grades, ops.sum(together * grades, axis=1))
    return _mean(log_total - scores, shares)


def in_batch_loss(a: Tensor, b: Tensor, anchors: Tensor, is_negative: Tensor) -> Tensor:
    """Returns the contrastive loss in which each text a must pick its own b from the batch.

    `a` and `b` are `[pairs, dim]`. `anchors` weights the pairs that match, and `is_negative[i, j]`
    says whether b of pair j may serve as a negative for a of pair i.
    """
    logits = IN_BATCH_SCALE * ops.matmul(unit_length(a), ops.transpose(unit_length(b)))
    own = ops.eye(ops.shape(a)[0])
    log_total = ops.logsumexp(ops.where(is_negative | (own > 0), logits, LOWEST), axis=1)
    return _mean(log_total - ops.sum(own * logits, axis=1), anchors)


def imitation_loss(
    logits: Tensor, teacher_logits: Tensor, weights: Tensor, groups: Tensor | None = None
) -> Tensor:
    """Returns the distillation loss, the squared error between the student's and teacher's logits.

    Given `groups`, only the differences between the candidates of one query count.
    """
    errors = logits - teacher_logits
    if groups is not None:
        together = _together(groups, weights)
        sizes = ops.sum(together, axis=1, keepdims=True)
        # A query's only pair has no difference to learn, so it keeps its whole error.
        errors -= ops.where(sizes > 1, ops.matmul(together, errors) / ops.maximum(sizes, 1), 0)
    return _mean(ops.mean(ops.square(errors), axis=1), weights)


def _together(groups: Tensor, weights: Tensor) -> Tensor:
    """Returns `[pairs, pairs]`, which is 1 where two pairs share a query and neither is filler."""
    counts = weights > 0
    return ops.cast(ops.equal(groups[:, None], groups) & counts[:, None] & counts, "float32")


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return ops.sum(shares_of(weights) * values)
