"""Each task turns logits into the right losses, scores and predictions."""

import json
import types

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from kmatch.data.pairs import LabelSchema
from kmatch.tasks import Classification, Ranking, Regression, task_for, task_from_dict
from tests.support.models import assert_close
from tests.support.oracles import sigmoid, softmax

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
    outputs = task.outputs(LOGIT)
    assert_close(outputs["score"], LOGIT[:, 0])
    assert_close(outputs["probabilities"][:, positive], matching)
    assert list(outputs["class_index"] == positive) == [True, False, True]
    assert list(task.is_positive(labels)) == list(labels == positive)


def test_a_threshold_is_the_lowest_positive_score():
    task = Classification(("a", "b"), "a", threshold=1.5)
    assert list(task.outputs(LOGIT)["class_index"]) == [0, 1, 1]


@pytest.mark.parametrize(("positive", "scored"), [("b", [1, 1, 1]), (None, [0, 1, 2])])
def test_more_classes_score_the_log_odds_of_the_positive_or_predicted_one(positive, scored):
    task, labels = Classification(THREE, positive, temperature=2.0), floats(2, 1, 0)
    assert_close(task.losses(labels, LOGITS), -np.log(softmax(LOGITS.T)[[2, 1, 0], range(3)]))
    probabilities = softmax(LOGITS.T / 2).T
    expected = {"probabilities": probabilities, "class_index": np.array([0, 1, 2])}
    expected["score"] = log_odds(probabilities[range(3), scored])
    assert_close(task.outputs(LOGITS), expected)


def test_ranking_is_cross_entropy_on_the_share_of_the_top_grade():
    task, grades = Ranking(top_grade=4.0), floats(0, 1, 4)
    assert_close(task.losses(grades, LOGIT), cross_entropy(grades / 4, sigmoid(LOGIT[:, 0])))
    assert_close(task.outputs(LOGIT)["score"], LOGIT[:, 0])
    assert list(task.is_positive(grades)) == [False, True, True]


def test_regression_scores_on_the_labels_scale_and_trains_on_its_own():
    task, labels = Regression(low=1.0, high=5.0), floats(1, 3, 4)
    assert_close(task.outputs(LOGIT)["score"], floats(7, -7, 2.6))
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
    scores = task.outputs(logits)["score"]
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


def calibrated_outputs(task, labels, logits):
    """On the pairs that the task was calibrated on, and after it has been stored."""
    logits = np.asarray(logits, "float32").reshape(len(labels), -1)
    task = task.calibrated(types.SimpleNamespace(labels=labels), logits)
    return task_from_dict(json.loads(json.dumps(task.to_dict()))).outputs(logits)


@pytest.mark.parametrize("share", [0.5, 0.1])
@pytest.mark.parametrize("positive", [0, 1])
def test_shifted_logits_give_honest_probabilities_that_agree_with_the_label(positive, share):
    random = np.random.default_rng(0)
    matches = random.random(2000) < share
    logits = 3 + random.normal(1.5 * matches)  # Nearly all are above 0, as cosines are.
    task = Classification(("a", "b"), "ab"[positive])
    outputs = calibrated_outputs(task, np.where(matches, positive, 1 - positive), logits)
    matching = outputs["probabilities"][:, positive]
    assert list(outputs["class_index"] == positive) == list(matching >= 0.5)
    assert_close(sigmoid(outputs["score"]), matching)
    platt = LogisticRegression().fit(logits[:, None], matches).predict_proba(logits[:, None])
    assert log_loss(matches, matching) < log_loss(matches, platt) + 0.01


@pytest.mark.parametrize("bias", [0, 4])
def test_a_bias_towards_one_of_three_classes_is_removed(bias):
    random = np.random.default_rng(0)
    honest = random.normal(size=(3000, 3))
    labels = (honest + random.gumbel(size=honest.shape)).argmax(axis=1)
    outputs = calibrated_outputs(Classification(THREE), labels, 2 * honest + [bias, 0, 0])
    assert np.abs(outputs["probabilities"] - softmax(honest.T).T).max() < 0.05
    assert np.mean(outputs["class_index"] == honest.argmax(axis=1)) >= (0.95 if bias else 1)


def test_logits_on_another_scale_are_brought_to_the_labels():
    random = np.random.default_rng(0)
    labels = random.uniform(1, 5, 300)
    logits = 5 * random.normal(labels) - 15
    scores = calibrated_outputs(Regression(1, 5), labels, logits)["score"]
    assert scores == pytest.approx(np.polyval(np.polyfit(logits, labels, 1), logits), abs=1e-4)


def test_a_model_that_is_wrong_on_dev_is_not_turned_round():
    labels = np.linspace(1, 5, 50)
    scores = calibrated_outputs(Regression(1, 5), labels, -9 * labels)["score"]
    assert (np.diff(scores) < 0).all() and 1 < scores.min() < scores.max() < 5


def test_tasks_stored_without_offsets_or_a_line_score_as_they_did():
    stored = {"classes": ["a", "b"], "positive_label": "b", "temperature": 2.0, "threshold": 0.5}
    outputs = task_from_dict({"task": "classification", **stored}).outputs(LOGIT)
    assert_close(outputs["score"], LOGIT[:, 0] / 2)
    assert list(outputs["class_index"]) == [1, 0, 0]


def test_two_classes_need_a_positive_one_of_their_own():
    with pytest.raises(ValueError, match="need a `positive_label`"):
        Classification(("a", "b"))
    with pytest.raises(ValueError, match="positive_label='c'"):
        Classification(("a", "b"), "c")
