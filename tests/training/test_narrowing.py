"""Narrowing a teacher, against least squares by brute force and against the teacher's outputs."""

import numpy as np
import pytest

from kmatch.evaluation.scoring import Scorer
from kmatch.matchers.saving import save_matcher
from kmatch.matchers.warm_start import continued_matcher
from kmatch.settings.matchers import MATCHERS
from kmatch.training.narrowing.elimination import Reader
from kmatch.training.narrowing.narrow import write_narrowed
from kmatch.training.narrowing.sensitivity import Sensitivity
from tests.support.models import as_tokens, random_texts, randomize, tiny_matcher


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("group", [1, 3])
def test_each_cut_is_the_one_that_least_squares_would_choose(group, has_bias, monkeypatch):
    monkeypatch.setattr("kmatch.training.narrowing.elimination._RIDGE", 0)
    random = np.random.default_rng(group)
    units = random.normal(size=(200, 12)) @ random.normal(size=(12, 12)) + random.normal(size=12)
    units += random.normal(size=units.shape)
    kernel, slopes = random.normal(size=(12, 5)), random.normal(size=(3, 5))
    sums = Sensitivity(np.array(200.0), units.sum(axis=0), units.T @ units, slopes.T @ slopes)
    reader, outputs = Reader(kernel, has_bias, sums), units @ kernel

    def columns(groups):
        return np.array([group * each + n for each in sorted(groups) for n in range(group)])

    def fitted(groups):
        inputs = np.column_stack([units[:, columns(groups)], np.full(200, float(has_bias))])
        return inputs @ np.linalg.lstsq(inputs, outputs)[0]

    def error(groups):
        return np.sum(((fitted(groups) - outputs) @ slopes.T) ** 2) / np.sum(slopes**2)

    before = set(range(12 // group))
    for cut in reader.cuts(group, step=1):
        best = min((before - {each} for each in before), key=error)
        assert set(cut.kept) == best
        assert cut.error == pytest.approx(error(best) - error(before), rel=0.01)
        refitted, shift = reader.refitted(columns(best))
        np.testing.assert_allclose(
            units[:, columns(best)] @ refitted + shift, fitted(best), atol=0.1
        )
        before = best
    assert len(before) == 1


def narrowed(teacher, tokens, size, folder, layers=None):
    save_matcher(folder / "teacher", teacher)
    write_narrowed(folder / "teacher", tokens, size, layers, folder / "student")
    settings = MATCHERS["sbert" if teacher.as_bi_encoder() else "bert"](symmetric=teacher.symmetric)
    return continued_matcher(folder / "student", settings, None, True, layers)


@pytest.fixture(scope="module")
def tokens():
    lengths = np.random.default_rng(0).integers(1, 9, (2, 60))
    return as_tokens(random_texts(lengths[0]), random_texts(lengths[1], seed=1))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bert", "sbert", "mpnet", "deberta", "modernbert"])
def test_what_the_outputs_do_not_need_goes_first(name, tokens, tmp_path):
    teacher = randomize(tiny_matcher(name, num_outputs=3, symmetric=name == "mpnet"))
    first = teacher.encoder.blocks[0]
    first.attention_output.kernel.assign(
        first.attention_output.kernel * (np.arange(12) >= 6)[:, None]
    )
    first.contraction.kernel.assign(first.contraction.kernel * (np.arange(16) % 2)[:, None])
    # The first block can lose half. Of the last, a cross-encoder mostly computes only one token.
    last = {"sbert": 1, "modernbert": (36 + 60 / 8) / 96}.get(name, (36 + 44 / 8) / 80)
    student = narrowed(teacher, tokens, 0.501 + last, tmp_path)
    encoder = student.get_config()["encoder"]
    assert (encoder["kept_heads"], encoder["kept_units"]) == ([[1], [0, 1]], [8, 16])
    expected = Scorer(teacher).logits(tokens)
    np.testing.assert_allclose(Scorer(student).logits(tokens), expected, atol=1e-4)


@pytest.mark.slow
def test_a_student_can_be_narrowed_again_and_lose_layers(tokens, tmp_path):
    teacher = randomize(tiny_matcher("mpnet"))
    kernel = teacher.encoder.blocks[0].attention_output.kernel
    kernel.assign(kernel * (np.arange(12) >= 6)[:, None])
    student = narrowed(teacher, tokens, 0.01, tmp_path)
    heads = student.get_config()["encoder"]["kept_heads"]
    assert heads[0] == [1] and len(heads[1]) == 1
    encoder = narrowed(student, tokens, 9, tmp_path, [-1, 0]).get_config()["encoder"]
    assert (encoder["kept_heads"], encoder["kept_units"]) == (heads[::-1], [2, 2])
