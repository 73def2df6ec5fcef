"""By default a regularizer's gradient on the features is a fixed share of the matching loss's."""

import json

import keras
import numpy as np
import pandas as pd
import pytest
from keras import ops

from kmatch import regularizers
from kmatch.data.shuffling import Shuffled, WithUnlabelled
from kmatch.settings.matchers import NETWORKS
from kmatch.settings.run import Settings
from kmatch.training import Ranking, RegularizedMatcher
from kmatch.training.model import as_targets
from tests.support import oracles
from tests.support.models import assert_close, packed, random_texts, randomize, tiny_matcher
from tests.support.refusals import refused

LABELS = np.array([1, 0, 0, 1, 0, 1], "float32")


class Features(keras.Model):
    """Its features are its weights, so a step of SGD shows the gradient on them."""

    feature_dim = 3

    def build(self, input_shape):
        self.sides = self.add_weight((6, 6), keras.initializers.RandomNormal(0.3, 1.0, seed=0))

    def head_logits(self, head_input):
        return ops.sum(head_input[:, :3] * head_input[:, 3:], axis=1, keepdims=True)

    def call(self, inputs):
        sides = ops.convert_to_tensor(self.sides)
        features = {"features_a": sides[:, :3], "features_b": sides[:, 3:], "head_input": sides}
        return {"logits": self.head_logits(sides), **features}


@pytest.mark.parametrize("name", ["jsd", "mmd", "wd"])
def test_the_distances_gradient_is_the_share_of_the_matching_losss(name):
    model = RegularizedMatcher(
        Features(), Ranking(), regularizers.BY_NAME[name](), regularizer_share=0.2
    )
    model.compile(keras.optimizers.SGD(1.0))
    before = model.matcher.sides.numpy().astype(float)

    def matching_loss(sides):
        logits = (sides[:, :3] * sides[:, 3:]).sum(axis=1)
        return np.mean(np.logaddexp(0, logits) - LABELS * logits)

    matching = oracles.numerical_gradient(matching_loss, before)
    model.matcher_step({}, as_targets(LABELS))
    pull = before - model.matcher.sides.numpy() - matching
    assert np.linalg.norm(pull) == pytest.approx(0.2 * np.linalg.norm(matching), rel=1e-3)


@pytest.mark.parametrize("name", NETWORKS)
def test_each_matchers_head_gives_its_logits(name):
    matcher = randomize(tiny_matcher(name))
    outputs = matcher(packed(matcher, random_texts([3, 4]), random_texts([2, 5], 1)), training=True)
    assert_close(matcher.head_logits(outputs["head_input"]), outputs["logits"])


def test_a_weight_replaces_the_share():
    assert (
        Settings.of({"regularizer": "wd", "regularizer_weight": 1}).flat()["regularizer_share"]
        is None
    )
    with refused("either --regularizer_share or --regularizer_weight"):
        Settings.of({"regularizer": "wd", "regularizer_weight": 1, "regularizer_share": 0.5})


def test_unlabelled_rows_follow_the_same_batches_of_labels():
    labelled = Shuffled(np.arange(10), 4)
    order = WithUnlabelled(labelled.rows, 8, labelled, np.arange(10, 50))
    for index in range(order.steps):
        own, others = np.split(order.rows_of(index, (0, 0, 1)), 2)
        assert own.tolist() == labelled.rows_of(index, (0, 0, 1)).tolist() and others.min() >= 10


@pytest.mark.slow
def test_unlabelled_pairs_reach_the_distance_and_not_the_matching_loss(stage, tiny_flags, tmp_path):
    flags = tiny_flags("decatt") | {"precision": "float32", "max_steps": 8}
    pairs = pd.read_csv(flags["train_file"])
    more = pd.DataFrame({"text_a": "so " + pairs.question, "text_b": pairs.answer})
    more.to_csv(tmp_path / "more.csv", index=False)

    def scores(name, **others):
        stage("train", **flags, **others, run_dir=tmp_path / name)
        return pd.read_json(tmp_path / name / "eval/dev/predictions.jsonl", lines=True).score

    extra = {"regularizer": "mmd", "unlabelled_file": tmp_path / "more.csv"}
    assert_close(scores("idle", **extra, regularizer_share=0).values, scores("plain").values)
    alone = scores("alone", regularizer="mmd", regularizer_share=1)
    assert abs(scores("both", **extra, regularizer_share=1) - alone).max() > 1e-4


@pytest.mark.slow
def test_the_authors_critic_learns_only_between_epochs(stage, tiny_flags, tmp_path, monkeypatch):
    steps, step = [], RegularizedMatcher.critic_step

    def counted(self, *arguments):
        steps.append(int(self.optimizer.iterations.numpy()))
        step(self, *arguments)

    monkeypatch.setattr(RegularizedMatcher, "critic_step", counted)
    flags = tiny_flags() | {"flagfile": "paper/re2_wd_authors", "max_steps": 999, "epochs": 2}
    stage("train", **flags | {"batch_size": 64}, folds=0, run_dir=tmp_path)
    epoch = json.loads((tmp_path / "train/summary.json").read_text())["steps"] // 2
    assert steps == [0] * 10 + [epoch] * 5


@pytest.mark.slow
def test_runs_and_sweeps_of_the_former_default_weight_keep_it(stage, tiny_flags, tmp_path):
    flags = tiny_flags("decatt", "wd")
    names = stage("sweep", "--dry_run", **flags, seeds=0, sweep_dir=tmp_path / "sweep")
    [cell] = {word.split("/")[0] for word in names.split() if word.startswith("decatt_wd")}
    run = tmp_path / "sweep" / cell / "seed-0"
    stage("train", **flags, regularizer_weight=1e-3, run_dir=run)
    assert "already finished" in stage("train", **flags, run_dir=run)
    stage("sweep", **flags, seeds="0,1", sweep_dir=tmp_path / "sweep")
    manifest = json.loads((run.with_name("seed-1") / "train/manifest.json").read_text())
    assert manifest["settings"]["regularizer_weight"] == 1e-3
