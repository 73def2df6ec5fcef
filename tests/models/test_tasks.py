import json

import numpy as np
import pytest

from kmatch.data.pairs import LabelSchema
from kmatch.evaluation.tasks import Classification, Ranking, Regression, task_for, task_from_dict
from tests.models.helpers import assert_close
from tests.models.oracles import sigmoid, softmax

LOGITS = np.array([[1.5, -0.5, 0.2], [-2.0, 0.3, 0.1], [0.4, -1.0, 3.0]], "float32")
LOGIT = LOGITS[:, :1]
THREE = ("a", "b", "c")


def floats(*values):
    return np.array(values, "float32")


def log_odds(probabilities):
    return np.log(probabilities / (1 - probabilities))


def cross_entropy(targets, probabilities):
    return -(targets * np.log(probabilities) + (1 - targets) * np.log(1 - probabilities))


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_share_a_logit_that_favours_the_positive_one(positive):
    task, labels = Classification(("a", "b"), "ab"[positive]), floats(0, 1, 1)
    matching = sigmoid(LOGIT[:, 0])
    assert_close(task.losses(labels, LOGIT), cross_entropy(labels == positive, matching))
    outputs = task.output_arrays(LOGIT)
    assert_close(outputs["score"], LOGIT[:, 0])
    assert_close(outputs["probabilities"][:, positive], matching)
    assert list(outputs["class_index"] == positive) == [True, False, True]
    assert list(task.is_positive(labels)) == list(labels == positive)


def test_a_threshold_is_the_lowest_positive_score():
    task = Classification(("a", "b"), "a", threshold=1.5)
    assert list(task.output_arrays(LOGIT)["class_index"]) == [0, 1, 1]


@pytest.mark.parametrize(("positive", "scored"), [("b", [1, 1, 1]), (None, [0, 1, 2])])
def test_more_classes_score_the_log_odds_of_the_positive_or_predicted_one(positive, scored):
    task, labels = Classification(THREE, positive, temperature=2.0), floats(2, 1, 0)
    assert_close(task.losses(labels, LOGITS), -np.log(softmax(LOGITS.T)[[2, 1, 0], range(3)]))
    probabilities = softmax(LOGITS.T / 2).T
    expected = {"probabilities": probabilities, "class_index": np.array([0, 1, 2])}
    expected["score"] = log_odds(probabilities[range(3), scored])
    assert_close(task.output_arrays(LOGITS), expected)


def test_ranking_is_cross_entropy_on_the_share_of_the_top_grade():
    task, grades = Ranking(top_grade=4.0), floats(0, 1, 4)
    assert_close(task.losses(grades, LOGIT), cross_entropy(grades / 4, sigmoid(LOGIT[:, 0])))
    assert_close(task.output_arrays(LOGIT)["score"], LOGIT[:, 0])
    assert list(task.is_positive(grades)) == [False, True, True]


def test_regression_scores_on_the_labels_scale_and_trains_on_its_own():
    task, labels = Regression(low=1.0, high=5.0), floats(1, 3, 4)
    assert_close(task.output_arrays(LOGIT)["score"], floats(7, -7, 2.6))
    assert_close(task.losses(labels, LOGIT), floats(1.5**2, 2.5**2, 0.35**2))
    assert list(task.is_positive(labels)) == [False, False, True]


@pytest.mark.parametrize(
    "task",
    [Classification(("a", "b"), "b"), Classification(THREE, "a"), Ranking(), Regression()],
    ids=["two_classes", "three_classes", "ranking", "regression"],
)
def test_scores_and_losses_never_saturate(task):
    logits = np.zeros((8, task.num_outputs), "float32")
    logits[:, 0] = [-1001, -1000, -41, -40, 40, 41, 1000, 1001]
    scores = task.output_arrays(logits)["score"]
    assert np.isfinite(scores).all() and (np.diff(scores) > 0.9).all()
    worst = np.max([task.losses(np.full(8, label, "float32"), logits) for label in (0, 1)], axis=0)
    assert np.isfinite(worst).all() and (worst >= abs(logits[:, 0]) - 1).all()


@pytest.mark.parametrize(
    ("schema", "task"),
    [
        (LabelSchema("classification", THREE, "c"), Classification(THREE, "c")),
        (LabelSchema("ranking", label_range=(0, 3)), Ranking(3, "all")),
        (LabelSchema("regression", label_range=(1, 5)), Regression(1, 5)),
    ],
)
def test_a_task_follows_from_the_labels_and_survives_json(schema, task):
    assert task_for(schema, "all") == task
    assert task_from_dict(json.loads(json.dumps(task.to_dict()))) == task


def test_two_classes_need_a_positive_one_of_their_own():
    with pytest.raises(ValueError, match="need a `positive_label`"):
        Classification(("a", "b"))
    with pytest.raises(ValueError, match="positive_label='c'"):
        Classification(("a", "b"), "c")
