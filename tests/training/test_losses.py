"""The ranking and distillation losses agree with plain loops and keras-rs."""

import keras_rs
import numpy as np
import pytest
from scipy.special import log_softmax

from kmatch.training import MatchingLoss, Ranking

TASK = Ranking(top_grade=3)


def random_batch(seed, pairs=24):
    random = np.random.default_rng(seed)
    outputs = {
        "logits": random.normal(0, 3, (pairs, 1)),
        "features_a": random.normal(size=(pairs, 5)),
        "features_b": random.normal(size=(pairs, 5)),
    }
    targets = {
        "labels": random.choice([0, 0, 0, 1, 3], pairs),
        "weights": random.random(pairs) < 0.8,
        "teacher_logits": random.normal(0, 3, (pairs, 1)),
    }
    outputs, targets = ({k: v.astype("float32") for k, v in d.items()} for d in (outputs, targets))
    topics = {name: random.integers(0, 6, pairs) for name in ("groups", "topics_a", "topics_b")}
    return outputs, targets | topics


def queries(targets):
    real = targets["weights"] > 0
    groups = targets["groups"]
    return [np.flatnonzero(real & (groups == group)) for group in np.unique(groups[real])]


def loss(kind, outputs, targets, **options):
    return float(MatchingLoss(kind, **options)(TASK, outputs, targets))


@pytest.mark.parametrize("seed", range(4))
def test_pairwise_is_keras_rs_logistic_loss_averaged_by_query(seed):
    outputs, targets = random_batch(seed)
    oracle, expected = keras_rs.losses.PairwiseLogisticLoss(reduction="sum"), []
    for rows in queries(targets):
        grades = targets["labels"][rows]
        if couples := np.sum(grades[:, None] > grades):
            expected.append(float(oracle(grades, outputs["logits"][rows, 0])) / couples)
    assert loss("pairwise", outputs, targets) == pytest.approx(np.mean(expected), rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_listwise_is_the_cross_entropy_of_each_query(seed):
    outputs, targets = random_batch(seed)
    expected = [
        -np.average(log_softmax(outputs["logits"][rows, 0]), weights=targets["labels"][rows])
        for rows in queries(targets)
        if targets["labels"][rows].any()
    ]
    assert loss("listwise", outputs, targets) == pytest.approx(np.mean(expected), rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_in_batch_counts_only_real_texts_of_other_topics_as_negatives(seed):
    outputs, targets = random_batch(seed)
    a, b = (
        side / np.linalg.norm(side, axis=1, keepdims=True)
        for side in (outputs["features_a"], outputs["features_b"])
    )
    real, expected = np.flatnonzero(targets["weights"]), []
    for row in real[targets["labels"][real] > 0]:
        others = [
            n for n in real if n != row and targets["topics_b"][n] != targets["topics_a"][row]
        ]
        expected.append(-log_softmax(20 * b[[row, *others]] @ a[row])[0])
    assert loss("in_batch", outputs, targets) == pytest.approx(np.mean(expected), rel=1e-4)


@pytest.mark.parametrize("kind", ["pointwise", "listwise"])
def test_a_teacher_covers_every_pair_and_the_labels_only_theirs(kind):
    outputs, targets = random_batch(0)
    targets["groups"][0], targets["weights"][0] = 99, 1
    errors = (outputs["logits"] - targets["teacher_logits"])[:, 0]
    by_query = [
        errors[rows] - (kind == "listwise" and len(rows) > 1) * errors[rows].mean()
        for rows in queries(targets)
    ]
    is_labelled = (np.arange(len(errors)) % 3 > 0).astype("float32")
    labelled = targets | {"weights": targets["weights"] * is_labelled}
    targets["is_labelled"] = is_labelled
    assert loss(kind, outputs, targets) == pytest.approx(loss(kind, outputs, labelled))
    expected = 0.25 * np.mean(np.concatenate(by_query) ** 2) + 0.75 * loss(kind, outputs, labelled)
    assert loss(kind, outputs, targets, teacher_weight=0.25) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["pairwise", "listwise", "in_batch"])
def test_a_batch_with_no_right_answer_costs_nothing(kind):
    outputs, targets = random_batch(0)
    assert loss(kind, outputs, targets | {"labels": 0 * targets["labels"]}) == 0
