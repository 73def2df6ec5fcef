"""Fits what follows a network (a blend, a scale and a threshold) to held-out logits, and judges it.

Held-out logits are those that a network gives to pairs which it did not train on.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from kmatch.data.folds import assign_folds, clusters_of
from kmatch.data.pairs import Pairs
from kmatch.metrics.significance import Estimate, mean_of
from kmatch.signals.fitting import Weights, fit_weights
from kmatch.tasks import Task
from kmatch.tasks.decision import Decision
from kmatch.tasks.task import Outputs

_FOLDS = 5
_TIED_LOSS = 0.015  # Losses within this share of each other count as a tie.
_FAR_CHEAPER, _TIED_LOSS_IF_FAR_CHEAPER = 3, 0.05


class Head(NamedTuple):
    """The weights of any blend, and the calibrated task."""

    weights: Weights | None
    task: Task

    def logits(self, network: np.ndarray, signals: np.ndarray | None) -> np.ndarray:
        if self.weights is None or signals is None:
            return network
        kernel, bias = self.weights
        return np.hstack([network, signals]) @ kernel + bias


@dataclasses.dataclass(frozen=True)
class Result:
    """How a model did on pairs that neither its network nor its head was fitted to."""

    task: Task
    pairs: Pairs
    outputs: Outputs
    metric: str

    @functools.cached_property
    def value(self) -> float:
        """The metric, or -inf if it is undefined."""
        value = self.task.metrics(self.pairs, self.outputs)[self.metric]
        return -math.inf if value is None else value

    @functools.cached_property
    def loss(self) -> float:
        return self.task.calibrated_loss(self.pairs, self.outputs)

    @functools.cached_property
    def items(self) -> np.ndarray:
        return self.task.item_values(self.pairs, self.outputs, self.metric)

    def minus(self, other: Self | None) -> Estimate:
        """Estimates the metric's lead over another result on the same pairs, or over 0."""
        return mean_of((self.items - (other.items if other else 0))[None])


@dataclasses.dataclass(frozen=True)
class Judge:
    """Holds labelled pairs, and fits and measures heads for any network's logits on them.

    Attributes:
        decision: What a threshold is chosen for. It also names the metric.
        signals: `[pairs, signals]`, or None to use the network's logits with no blend.
        symmetric: Whether a blend must ignore the order of a pair's texts.
    """

    task: Task
    pairs: Pairs
    decision: Decision
    signals: np.ndarray | None = None
    symmetric: bool = False

    def on(self, rows: np.ndarray) -> Self:
        """Returns a judge for some of the pairs."""
        return dataclasses.replace(self, pairs=self.pairs.take(rows), signals=self._signals(rows))

    def fit(self, logits: np.ndarray) -> Head:
        weights = None
        if self.signals is not None:
            weights = fit_weights(self.task, self.pairs, logits, self.signals, self.symmetric)
        blended = Head(weights, self.task).logits(logits, self.signals)
        return Head(weights, self.task.calibrated(self.pairs, blended, self.decision))

    def cross_validate(self, logits: np.ndarray) -> Result:
        """Scores each pair with a head that was fitted to the other folds."""
        logits = np.clip(np.nan_to_num(logits), -1e6, 1e6)  # A diverged network then simply loses.
        parts = []
        for rows, others in self._folds:
            head = others.fit(np.delete(logits, rows, axis=0))
            parts.append(head.task.outputs(head.logits(logits[rows], self._signals(rows))))
        places = np.argsort(np.concatenate([rows for rows, _ in self._folds]))
        outputs = {name: np.concatenate([p[name] for p in parts])[places] for name in parts[0]}
        return Result(self.task, self.pairs, outputs, self.decision.metric)

    @functools.cached_property
    def _folds(self) -> list[tuple[np.ndarray, Self]]:
        """Each fold's rows, with a judge for all the other rows."""
        folds = assign_folds(self.pairs, clusters_of(self.pairs), _FOLDS)
        return [
            (np.flatnonzero(folds == fold), self.on(np.flatnonzero(folds != fold)))
            for fold in np.unique(folds)
        ]

    def _signals(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.signals is None else self.signals[rows]


def best_of(results: Sequence[Result], costs: Sequence[float] = ()) -> int:
    """Returns the index of the best result. List the cheapest first, since it wins a tie.

    With few labels, a metric moves by chance more than a smooth loss does. So the metric only
    rules out those that are measurably behind its leader, and the loss decides among the rest.
    Given the `costs` of scoring, a model that is far cheaper ties within a wider margin.
    """
    leader = max(results, key=lambda result: result.value)
    by_loss = sorted(range(len(results)), key=lambda at: results[at].loss)
    contenders = (at for at in by_loss if _is_close(results[at], leader))
    best = next(contenders)

    def is_tied(at: int) -> bool:
        is_far_cheaper = costs and _FAR_CHEAPER * costs[at] < costs[best]
        margin = _TIED_LOSS_IF_FAR_CHEAPER if is_far_cheaper else _TIED_LOSS
        is_near = results[at].loss <= results[best].loss * (1 + margin)
        return is_near and _is_close(results[at], leader)

    return next(filter(is_tied, range(best)), best)


def _is_close(result: Result, leader: Result) -> bool:
    """Whether the metric is within one standard error of the leader's."""
    if result.value >= leader.value:
        return True
    lead = leader.minus(result)
    return lead.value <= (lead.high - lead.low) / 4
