"""Classification and regression metrics agree with plain loops and SciPy."""

import json
import math
from statistics import mean

import numpy as np
import pytest
from scipy import special, stats

from kmatch.metrics.pointwise import classification_metrics, regression_metrics

pytestmark = pytest.mark.filterwarnings("error")


def measure(labels, logits, positive):
    logits = np.asarray(logits)
    classes = list("abcd"[: logits.shape[1]])
    scores = logits[:, positive or 0] - np.delete(logits, positive or 0, axis=1).max(axis=1)
    probabilities = special.softmax(logits, axis=1)
    metrics = classification_metrics(
        labels, logits.argmax(axis=1), probabilities, scores, classes, positive
    )
    return json.loads(json.dumps(metrics, allow_nan=False))


def random_case(classes):
    """Uneven classes, and logits that are informative and often tied."""
    rng = np.random.default_rng(classes)
    labels = rng.binomial(classes - 1, 0.4, size=120)
    return labels, rng.integers(3, size=(120, classes)) + np.eye(classes)[labels]


def class_metrics_by_loops(labels, logits, index):
    predicted, scores = logits.argmax(axis=1), special.softmax(logits, axis=1)[:, index]
    precision = mean(int(label == index) for label in labels[predicted == index])
    recall = mean(int(guess == index) for guess in predicted[labels == index])
    auc = mean(
        1.0 if inside > outside else 0.5 if inside == outside else 0.0
        for inside in scores[labels == index]
        for outside in scores[labels != index]
    )
    f1 = 2 * precision * recall / (precision + recall)
    return {"precision": precision, "recall": recall, "f1": f1, "auc": auc}


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_report_the_positive_one(positive):
    labels, logits = random_case(2)
    metrics = measure(labels, logits, positive)
    for name, expected in class_metrics_by_loops(labels, logits, positive).items():
        assert metrics[name] == pytest.approx(expected), name


@pytest.mark.parametrize(("classes", "positive"), [(2, None), (3, 1), (4, None)])
def test_other_cases_report_macro_averages(classes, positive):
    labels, logits = random_case(classes)
    metrics = measure(labels, logits, positive)
    per_class = [class_metrics_by_loops(labels, logits, index) for index in range(classes)]
    for name in per_class[0]:
        assert metrics[name] == pytest.approx(mean(each[name] for each in per_class)), name


def test_a_worked_example_with_a_class_never_predicted_and_one_absent():
    first, second = [0.5, 0.25, 0.125, 0.125], [0.25, 0.5, 0.125, 0.125]
    labels = [0.0, 0.0, 1.0, 2.0]  # Ingested labels are floats.
    assert measure(labels, np.log([first, second, second, second]), None) == {
        "accuracy": 0.5,
        "precision": pytest.approx(mean([1, 1 / 3, 0])),
        "recall": pytest.approx(mean([1 / 2, 1, 0])),
        "f1": pytest.approx(mean([2 / 3, 1 / 2, 0])),
        "auc": pytest.approx(mean([3 / 4, 2 / 3, 1 / 2])),
        "log_loss": pytest.approx(mean(map(math.log, [2, 4, 2, 8]))),
        "pairs": 4,
        "correct": 2,
        "confusion_matrix": [[1, 1, 0, 0], [0, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]],
        "classes": ["a", "b", "c", "d"],
    }


def test_saturated_probabilities_spoil_neither_auc_nor_log_loss():
    metrics = measure([0, 1], [[0.0, 800.0], [0.0, 900.0]], positive=1)
    assert metrics["auc"] == 1.0
    assert 10 < metrics["log_loss"] < 20


@pytest.mark.parametrize(
    ("labels", "logits", "undefined"),
    [
        ([1, 1], [[0, 1], [1, 0]], {"auc"}),
        ([0, 1], [[1, 0], [1, 0]], {"precision"}),
        ([0, 0], [[0, 1], [1, 0]], {"recall", "auc"}),
        ([0, 0], [[1, 0], [2, 0]], {"precision", "recall", "f1", "auc"}),
        ([0, 0], [[1, 0, 0], [0, 1, 0]], {"auc"}),
        ([0, 1], [[np.nan, np.nan], [0, 1]], {"auc", "log_loss"}),
        (
            [],
            np.zeros((0, 2)),
            {"accuracy", "precision", "recall", "f1", "macro_f1", "auc", "log_loss"},
        ),
    ],
)
def test_undefined_classification_metrics_are_none(labels, logits, undefined):
    metrics = measure(labels, logits, positive=1)
    assert {name for name, value in metrics.items() if value is None} == undefined


@pytest.mark.parametrize("slope", [1.0, -0.5])
def test_regression_metrics_equal_scipy(slope):
    rng = np.random.default_rng(0)
    labels = rng.integers(6, size=200)
    scores = np.round(slope * labels + rng.normal(size=200), 1)  # Both sides have ties.
    assert regression_metrics(labels, scores) == pytest.approx(
        {
            "pearson": stats.pearsonr(labels, scores).statistic,
            "spearman": stats.spearmanr(labels, scores).statistic,
            "rmse": math.dist(labels, scores) / math.sqrt(200),
            "pairs": 200,
        }
    )


@pytest.mark.parametrize(
    ("labels", "scores", "undefined"),
    [
        ([1, 2, 3], [0.1, 0.1, 0.1], {"pearson", "spearman"}),
        ([2, 2, 2], np.float32([1, 2, 3]), {"pearson", "spearman"}),
        ([1], [2], {"pearson", "spearman"}),
        ([1, 2, 3], [1, 2, np.nan], {"pearson", "spearman", "rmse"}),
        ([], [], {"pearson", "spearman", "rmse"}),
    ],
)
def test_undefined_regression_metrics_are_none(labels, scores, undefined):
    metrics = json.loads(json.dumps(regression_metrics(labels, scores), allow_nan=False))
    assert {name for name, value in metrics.items() if value is None} == undefined
