"""A pair that the model cannot read gets a low score under any task and calibration."""

import numpy as np
import pytest

from kmatch.data.packing import Texts
from kmatch.evaluation.unreadable import UnreadableRule
from kmatch.tasks import Classification, Regression


def scored_as_unreadable(task, logits):
    rule, ones = UnreadableRule(1, task), np.ones((1, 1), np.int32)
    a, b = (rule.summarize(np, Texts(ones, word * ones, ones[0])) for word in (5, 6))
    return task.outputs(rule.apply(np, np.array([logits], np.float32), a, b))["score"][0]


def test_no_calibration_turns_an_unreadable_pair_into_a_match():
    line = Regression(1, 5, slope=0.1, intercept=0.7)
    assert scored_as_unreadable(line, [1]) == pytest.approx(1)
    assert scored_as_unreadable(Classification(("a", "b"), "b", offsets=(30,)), [1]) == -20
    three = Classification(("a", "b", "c"), "b", offsets=(0, 30, 0))
    assert scored_as_unreadable(three, [1, 2, 3]) < -20


def test_classes_of_which_none_means_a_match_keep_their_logits():
    task = Classification(("a", "b", "c"))
    assert scored_as_unreadable(task, [0, 0, 3]) == pytest.approx(3 - np.log(2))
