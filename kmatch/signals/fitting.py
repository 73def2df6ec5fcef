"""Fits a blend's weights to labels, by a ridge-penalised linear model that suits the task."""

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.signals.evidence import MIRRORED
from kmatch.tasks import Ranking, Regression, Task

Weights = tuple[np.ndarray, np.ndarray]  # A kernel and a bias.

# These were chosen on the dev sets of the benchmark of the automatic choice.
_PENALTY = 5.0
_NETWORK_LEEWAY = 3.0  # The network's weights are penalised less, so few labels lean on it.
_LEAST_SPREAD = 0.15  # A signal that hardly varies must not be blown up by standardising it.

_COMPARISONS_PER_QUERY = 200
_ABSENT_CLASS_LOGIT = -10.0


def fit_weights(
    task: Task, pairs: Pairs, logits: np.ndarray, signals: np.ndarray, symmetric: bool = False
) -> Weights:
    """Returns the kernel and the bias of a `Blend`.

    Args:
        task: What the blended logits are to mean.
        pairs: The labelled pairs.
        logits: `[pairs, num_outputs]`, from a network that did not train on these pairs.
        signals: `[pairs, signals]`.
        symmetric: Whether the order of a pair's texts must make no difference.
    """
    signals = signals.astype(np.float64)
    for mirrored in map(list, MIRRORED if symmetric else ()):
        signals[:, mirrored] = signals[:, mirrored].mean(axis=1, keepdims=True)
    inputs = np.hstack([logits, signals])
    centres, spreads, networks = inputs.mean(axis=0), inputs.std(axis=0), logits.shape[1]
    spreads[:networks] = np.maximum(spreads[:networks], 1e-3) / _NETWORK_LEEWAY
    spreads[networks:] = np.maximum(spreads[networks:], _LEAST_SPREAD)
    kernel, bias = _fit(task, pairs, (inputs - centres) / spreads)
    kernel = kernel / spreads[:, None]
    return kernel.astype(np.float32), (bias - centres @ kernel).astype(np.float32)


def _fit(task: Task, pairs: Pairs, inputs: np.ndarray) -> Weights:
    from sklearn.linear_model import LogisticRegression, Ridge  # It is slow to import.

    kernel, bias = np.zeros((inputs.shape[1], task.num_outputs)), np.zeros(task.num_outputs)
    logistic = LogisticRegression(C=1 / _PENALTY, max_iter=1000)
    if isinstance(task, Ranking):
        better, worse, weights = _comparisons(pairs)
        if len(better):  # This is RankNet's loss, so only the order within a query counts.
            gaps = inputs[better] - inputs[worse]
            labels = np.repeat([1, 0], len(gaps))
            logistic.fit(np.vstack([gaps, -gaps]), labels, np.tile(weights, 2))
            kernel = logistic.coef_.T
    elif isinstance(task, Regression):
        ridge = Ridge(4 * _PENALTY).fit(inputs, task.as_logits(pairs.labels))
        kernel, bias = ridge.coef_[:, None], bias + ridge.intercept_
    elif np.ptp(pairs.labels) and task.has_match_logit:
        logistic.fit(inputs, task.is_positive(pairs.labels))
        kernel, bias = logistic.coef_.T, logistic.intercept_
    elif np.ptp(pairs.labels):
        present = logistic.fit(inputs, pairs.labels.astype(np.int64)).classes_
        bias = np.where(np.isin(np.arange(len(bias)), present), 0, _ABSENT_CLASS_LOGIT)
        fitted = present[-len(logistic.coef_) :]  # Of two classes, only the second has weights.
        kernel[:, fitted], bias[fitted] = logistic.coef_.T, logistic.intercept_
    return kernel, bias


def _comparisons(pairs: Pairs) -> list[np.ndarray]:
    """Returns rows of better and of worse candidates of one query, with weights that sum to 1."""
    random, order = np.random.default_rng(0), np.argsort(pairs.groups, kind="stable")
    found = []
    for rows in np.split(order, np.flatnonzero(np.diff(pairs.groups[order])) + 1):
        grades = pairs.labels[rows]
        above_lowest = random.permutation(np.flatnonzero(grades > grades.min()))
        chosen = above_lowest[:_COMPARISONS_PER_QUERY]
        ordered = np.argwhere(grades[chosen, None] > grades)
        better, worse = random.permutation(ordered)[:_COMPARISONS_PER_QUERY].T
        found.append((rows[chosen[better]], rows[worse], np.ones(len(worse)) / max(len(worse), 1)))
    return [np.concatenate(part) for part in zip(*found, strict=True)]
