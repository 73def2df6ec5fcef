"""Cross-validation keeps related pairs together, flatters nothing, and picks soundly."""

import numpy as np
import pytest

from kmatch.data.folds import assign_folds, clusters_of
from kmatch.evaluation.held_out import Judge, best_of
from kmatch.tasks import Classification
from kmatch.tasks.decision import Decision
from tests.support.pairs import pairs_of

TASK = Classification(("no", "yes"), "yes")


def judge_of(count, signals=None):
    texts = [(f"a{row}", f"b{row}") for row in range(count)]
    return Judge(TASK, pairs_of(texts, np.arange(count) % 2), Decision(), signals)


@pytest.mark.parametrize("seed", range(5))
def test_a_query_a_group_and_a_mirrored_pair_stay_in_one_fold(seed):
    random = np.random.default_rng(seed)
    queries = random.integers(60, size=200)
    texts = [(f"q{query}", f"t{row}") for row, query in enumerate(queries)]
    texts += [texts[0][::-1]]
    groups = np.append(queries // 2, 99)
    pairs = pairs_of(texts, random.random(201) < 0.2, groups)
    folds = assign_folds(pairs, clusters_of(pairs), 3)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert folds[0] == folds[-1]
    assert np.ptp(np.bincount(folds, pairs.labels)) <= 5


def test_noise_that_a_blend_can_memorise_scores_at_chance():
    random = np.random.default_rng(0)
    judge, logits = judge_of(120, random.normal(size=(120, 60))), random.normal(size=(120, 1))
    head = judge.fit(logits)
    fitted = head.task.outputs(head.logits(logits, judge.signals))
    assert TASK.metrics(judge.pairs, fitted)["accuracy"] > 0.8
    assert judge.cross_validate(logits).value < 0.62


def test_the_better_model_wins_and_the_first_wins_a_tie():
    judge, random = judge_of(400), np.random.default_rng(0)
    noise, sign = random.normal(size=(400, 1)), 2 * judge.pairs.labels[:, None] - 1
    weak, strong, twin, diverged = (
        judge.cross_validate(logits)
        for logits in (noise + 0.3 * sign, noise + sign, noise + 1.003 * sign, noise * np.nan)
    )
    assert twin.loss < strong.loss
    assert best_of([diverged, weak, strong, twin]) == 2
    assert best_of([weak, twin, strong]) == 1

    near = judge.cross_validate(noise + 0.98 * sign)
    assert 1.015 < near.loss / strong.loss < 1.05
    assert best_of([near, strong], costs=[1, 2]) == 1
    assert best_of([near, strong], costs=[1, 4]) == 0
