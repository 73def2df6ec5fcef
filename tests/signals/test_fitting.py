"""A fitted blend finds the signal that explains the labels, for every task."""

import numpy as np
import pytest

from kmatch.signals.evidence import MIRRORED, SIGNALS
from kmatch.signals.fitting import fit_weights
from kmatch.tasks import Classification, Ranking, Regression
from tests.support.pairs import pairs_of

TASKS = {
    "ranking": (Ranking(), lambda truth: truth > 0.8),
    "two": (Classification(("no", "yes"), "yes"), lambda truth: truth > 0.8),
    "two, first positive": (Classification(("match", "other"), "match"), lambda truth: truth < 0.8),
    "three": (Classification(("a", "b", "c")), lambda truth: np.digitize(truth, [0.3, 0.7])),
    "one absent": (Classification(("a", "b", "c")), lambda truth: 2 * (truth > 0.5)),
    "regression": (Regression(0, 5), lambda truth: 5 * truth),
}


def made_up(task, label_of, seed):
    random = np.random.default_rng(seed)
    signals = random.random((600, len(SIGNALS)))
    pairs = pairs_of([("a", "b")] * 600, label_of(signals[:, 4]), np.arange(600) // 10)
    return pairs, random.normal(size=(600, task.num_outputs)), signals


@pytest.mark.parametrize("name", TASKS)
def test_it_learns_the_telling_signal_and_ignores_a_useless_network(name):
    task = TASKS[name][0]
    kernel, bias = fit_weights(task, *made_up(*TASKS[name], seed=0))
    pairs, logits, signals = made_up(*TASKS[name], seed=1)
    metrics = task.metrics(pairs, task.outputs(np.hstack([logits, signals]) @ kernel + bias))
    assert metrics[task.metric_names[0]] > 0.9


def test_a_symmetric_blend_weighs_mirrored_signals_alike():
    task = TASKS["two"][0]
    kernel, _ = fit_weights(task, *made_up(*TASKS["two"], seed=0), symmetric=True)
    for first, second in MIRRORED:
        np.testing.assert_allclose(kernel[1 + first], kernel[1 + second], rtol=1e-5)
    assert kernel[1 + 4] > 1
