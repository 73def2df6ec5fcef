"""The train stage's results agree with its own predictions and with outside references."""

import csv
import json

import numpy as np
import pytest
import pytrec_eval
import scipy.stats
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from kmatch.storage import artifacts

MATCHERS = ("re2", "decatt", "ri_match", "sbert", "bert")
REGULARIZERS = ("none", "jsd", "mmd", "wd")
TASKS = ("ranking", "classification", "binary", "regression")


def read(run, split="dev"):
    folder = run / "eval" / split
    rows = (folder / "predictions.jsonl").read_text("utf-8").splitlines()
    return json.loads((folder / "metrics.json").read_text()), [json.loads(row) for row in rows]


def logged(run):
    events = EventAccumulator(str(run / "tensorboard"), size_guidance={"tensors": 0})
    events.Reload()
    return {
        tag: {event.step: tf.make_ndarray(event.tensor_proto) for event in events.Tensors(tag)}
        for tag in events.Tags()["tensors"]
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("matcher", "regularizer"),
    [(matcher, "none") for matcher in MATCHERS]
    + list(zip(MATCHERS, ("wd", "mmd", "jsd", "mmd", "wd"), strict=True)),
)
def test_every_matcher_trains_evaluates_and_exports(trained, exported, matcher, regularizer):
    # A regularizer sees only a matcher's features, so each matcher meets one. The tasks take turns.
    task = TASKS[(MATCHERS.index(matcher) + REGULARIZERS.index(regularizer)) % len(TASKS)]
    run = trained(matcher, regularizer, task)
    version = exported(matcher, task, regularizer)

    _, rows = read(run)
    served = tf.saved_model.load(str(version)).signatures["serving_default"](
        **{side: tf.constant([row[side] for row in rows]) for side in ("text_a", "text_b")}
    )
    scores = [row["score"] for row in rows]
    # A new head for several classes starts at zero, and four steps need not beat that.
    is_untrained = artifacts.read_notes(run / "train/best.safetensors")["step"] == 0
    assert len(set(scores)) > len(scores) / 2 or (is_untrained and task == "classification")
    np.testing.assert_allclose(served["score"], scores, atol=1e-4)
    assert ("train/distance" in logged(run)) == (regularizer != "none")


def test_ranking_metrics_are_those_of_the_predictions(trained):
    metrics, rows = read(trained("re2", "none", "ranking"))
    judged, scored = {}, {}
    for row in rows:
        judged.setdefault(row["text_a"], {})[str(row["line"])] = int(row["label"])
        scored.setdefault(row["text_a"], {})[str(row["line"])] = row["score"]
    by_query = pytrec_eval.RelevanceEvaluator(judged, {"map"}).evaluate(scored)
    assert metrics["queries"] == len(by_query)
    assert metrics["map"] == pytest.approx(np.mean([one["map"] for one in by_query.values()]))


def test_class_predictions_keep_their_rows_and_labels(trained, pair_files):
    metrics, rows = read(trained("decatt", task="classification"))
    with pair_files["classification"].open(encoding="utf-8") as file:
        lines = [None, *csv.reader(file)]
    for row in rows:
        assert [row["text_a"], row["text_b"], row["label"]] == lines[row["line"]]
        assert list(row["probabilities"]) == ["contradiction", "entailment", "neutral"]
        positive = row["probabilities"]["entailment"]
        assert row["score"] == pytest.approx(np.log(positive / (1 - positive)), abs=1e-4)
    correct = [row["label"] == row["predicted_label"] for row in rows]
    assert metrics["accuracy"] == pytest.approx(np.mean(correct))


def test_regression_metrics_are_those_of_the_predictions(trained):
    metrics, rows = read(trained("sbert", task="regression"))
    labels, scores = ([row[key] for row in rows] for key in ("label", "score"))
    assert metrics["spearman"] == pytest.approx(scipy.stats.spearmanr(labels, scores)[0])


@pytest.mark.slow
def test_tensorboard_shows_what_the_docs_promise(trained):
    tags = logged(trained("re2", "wd", "regression"))
    train = ["loss", "matching_loss", "distance", "learning_rate", "pairs_per_second"]
    assert {f"train/{name}" for name in train} <= tags.keys()
    assert {
        "dev/spearman",
        "dev/loss",
        "critic/weights",
        "_hparams_/session_start_info",
    } <= tags.keys()
    assert 0 < tags["critic/largest_weight"][4] <= tags["critic/clip"][4]


@pytest.fixture(scope="module")
def word_overlap(tmp_path_factory):
    """Pairs that match when they share a word. Test's words never occur in train."""
    folder, random = tmp_path_factory.mktemp("overlap"), np.random.default_rng(0)
    for split, count, first in [("train", 600, 0), ("test", 200, 1000)]:
        rows = ["text_a,text_b,label"]
        for n in range(count):
            words = [f"w{first + index}" for index in random.choice(300, 6, replace=False)]
            second = [words[0] if n % 2 else words[3], *words[4:]]
            rows.append(f"{' '.join(words[:3])},{' '.join(random.permutation(second))},{n % 2}")
        (folder / f"{split}.csv").write_text("\n".join(rows))
    return {f"{split}_file": folder / f"{split}.csv" for split in ("train", "test")}


@pytest.mark.slow
def test_it_learns_stops_early_and_keeps_the_best_checkpoint(stage, word_overlap, tmp_path):
    flags = {"embeddings": "random", "train_embeddings": False, "hidden_dim": 32, "blocks": 1}
    flags |= {"epochs": 200, "batch_size": 32, "patience": 3, "warmup_fraction": 0}
    stage(
        "train", flagfile="re2_wd", **word_overlap, **flags, precision="float32", run_dir=tmp_path
    )

    assert read(tmp_path, "test")[0]["accuracy"] > 0.8
    summary = json.loads((tmp_path / "train" / "summary.json").read_text())
    assert summary["stopped_early"]
    curves = logged(tmp_path)
    best = max(
        curves["dev/loss"], key=lambda n: (curves["dev/accuracy"][n], -curves["dev/loss"][n])
    )
    assert summary["best_step"] == best < summary["steps"]
    assert read(tmp_path)[0]["log_loss"] == pytest.approx(curves["dev/log_loss"][best], abs=1e-5)


@pytest.mark.slow
def test_divergence_stops_with_a_cause_and_keeps_the_best_checkpoint(stage, tiny_flags, tmp_path):
    # The rate grows through a long warm-up until the weights overflow.
    flags = tiny_flags("decatt") | {"max_steps": 400, "epochs": 99, "warmup_fraction": 0.99}
    flags |= {"learning_rate": 10, "weight_decay": 100, "eval_steps": 1, "patience": 0}
    with pytest.raises(SystemExit, match=r"diverged at step .*--learning_rate.*is kept"):
        stage("train", **flags, run_dir=tmp_path)
    assert "has not finished" in stage("evaluate", run_dir=tmp_path)
    assert np.isfinite([row["score"] for row in read(tmp_path)[1]]).all()


@pytest.mark.slow
def test_fresh_critic_batches_under_xla_with_no_weight_equal_no_regularizer(
    stage, tiny_flags, tmp_path
):
    plain = tiny_flags("decatt") | {"dropout": 0, "precision": "float32"}
    stage("train", **plain, run_dir=tmp_path / "plain")
    critic = {"regularizer": "wd", "regularizer_weight": 0, "critic_batches": "fresh"}
    stage("train", **plain, **critic, critic_steps=2, xla=True, run_dir=tmp_path / "xla")
    first, second = ([row["score"] for row in read(tmp_path / n)[1]] for n in ("plain", "xla"))
    np.testing.assert_allclose(first, second, atol=1e-4)


@pytest.mark.slow
def test_the_threshold_suits_float32_scores_after_bfloat16_training(stage, tiny_flags, tmp_path):
    flags = tiny_flags("decatt", task="binary") | {"metric": "accuracy"}
    stage("train", **flags, precision="mixed_bfloat16", run_dir=tmp_path)
    metrics, rows = read(tmp_path)
    best_cut = max(
        np.mean([(row["score"] >= cut) == (row["label"] == "yes") for row in rows])
        for cut in [np.inf, *(row["score"] for row in rows)]
    )
    notes = artifacts.read_notes(tmp_path / "train" / "best.safetensors")
    assert metrics["accuracy"] == pytest.approx(best_cut)
    assert metrics["log_loss"] == pytest.approx(notes["dev"]["log_loss"], abs=1e-7)
