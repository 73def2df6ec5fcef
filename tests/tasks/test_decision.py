"""A threshold is the best of all cuts for what it was asked to serve, by scikit-learn's metrics."""

import numpy as np
import pytest
from sklearn import metrics

from kmatch.tasks import Classification
from kmatch.tasks.decision import Decision
from tests.support.pairs import pairs_of


def scored(seed, share=0.15, count=60):
    random = np.random.default_rng(seed)
    truth = np.arange(count) < share * count
    return (random.normal(size=count) + 2 * truth).round(1), truth


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("metric", ["f1", "macro_f1"])
def test_no_cut_has_a_better_f1(seed, metric):
    scores, truth = scored(seed)

    def f1(cut):
        return metrics.f1_score(truth, scores >= cut, average=metric[:-3] or "binary")

    assert f1(Decision(metric).threshold(scores, truth)) == pytest.approx(max(map(f1, set(scores))))


@pytest.mark.parametrize("seed", range(3))
def test_a_bound_holds_with_the_most_of_the_other(seed):
    scores, truth = scored(seed)
    precisions, recalls, _ = metrics.precision_recall_curve(truth, scores)
    predicted = scores >= Decision(min_precision=0.6).threshold(scores, truth)
    assert metrics.precision_score(truth, predicted) >= 0.6
    assert metrics.recall_score(truth, predicted) == recalls[precisions >= 0.6].max()
    predicted = scores >= Decision(min_recall=0.8).threshold(scores, truth)
    assert metrics.recall_score(truth, predicted) >= 0.8
    assert metrics.precision_score(truth, predicted) == precisions[recalls >= 0.8].max()


def test_a_precision_out_of_reach_gives_the_most_precise_cut():
    assert Decision(min_precision=0.9).threshold([1, 2, 3, 4], [0, 1, 1, 0]) == 1.5


@pytest.mark.parametrize(("share", "metric"), [(0.1, "f1"), (0.4, "accuracy"), (0.9, "macro_f1")])
def test_a_rare_class_is_judged_by_f1(share, metric):
    _, truth = scored(0, share)
    task = Classification(("no", "yes"), "yes")
    assert task.default_metric(pairs_of([("a", "b")] * len(truth), truth)) == metric


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_probabilities_stay_calibrated_under_a_threshold_for_f1(positive):
    scores, truth = scored(0, count=4000)
    pairs = pairs_of([("a", "b")] * len(truth), truth if positive == "yes" else ~truth)
    logits = scores[:, None] + 5
    task = Classification(("no", "yes"), positive).calibrated(pairs, logits, Decision("f1"))
    outputs = task.outputs(logits)
    assert outputs["probabilities"][:, task.positive].mean() == pytest.approx(0.15, abs=0.01)
    best = max(metrics.f1_score(truth, scores >= cut) for cut in np.arange(0.5, 2.5, 0.1).round(1))
    assert task.metrics(pairs, outputs)["f1"] == pytest.approx(best)
