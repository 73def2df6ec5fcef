"""The train stage applies ranking losses, distils from a teacher and continues earlier runs."""

import collections
import csv
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from scipy.special import logsumexp
from sklearn.metrics.pairwise import cosine_similarity

import kmatch
from kmatch.data.pairs import Pairs
from kmatch.storage.run import Run


def weights(run):
    return safetensors.numpy.load_file(Run(run).best_checkpoint)


def predictions(run):
    return list(map(json.loads, (run / "eval/dev/predictions.jsonl").read_text().splitlines()))


def points(run):
    return json.loads(Run(run).history.read_text())["points"]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("matcher", "regularizer", "loss"),
    [("decatt", "wd", "pairwise"), ("decatt", "mmd", "listwise"), ("sbert", "jsd", "in_batch")],
)
def test_each_loss_learns_beside_a_regularizer(
    matcher, regularizer, loss, stage, tiny_flags, tmp_path
):
    flags = tiny_flags(matcher, regularizer) | {"max_steps": 80, "epochs": 20, "eval_steps": 20}
    stage("train", **flags, loss=loss, learning_rate=0.01, run_dir=tmp_path)
    assert points(tmp_path)[-1]["train_loss"] < 0.95 * points(tmp_path)[1]["train_loss"]


def pairwise_loss(model, pairs, is_right):
    scores, queries = model.score(pairs), np.array([query for query, _ in pairs])
    return np.mean(
        [
            np.logaddexp(0, scores[(queries == queries[row]) & ~is_right] - scores[row]).mean()
            for row in np.flatnonzero(is_right)
        ]
    )


def listwise_loss(model, pairs, is_right):
    scores, queries = model.score(pairs), np.array([query for query, _ in pairs])
    return np.mean(
        [
            logsumexp(scores[queries == queries[row]]) - scores[row]
            for row in np.flatnonzero(is_right)
        ]
    )


def in_batch_loss(model, pairs, is_right):
    queries, answers = np.array(pairs).T
    logits = 20 * cosine_similarity(model.embed(queries.tolist()), model.embed(answers.tolist()))
    return np.mean(
        [
            logsumexp([logits[row, row], *logits[row, answers != answers[row]]]) - logits[row, row]
            for row in np.flatnonzero(is_right)
        ]
    )


@pytest.mark.parametrize(
    ("matcher", "loss", "oracle"),
    [
        pytest.param("decatt", "pairwise", pairwise_loss, marks=pytest.mark.slow),
        ("decatt", "listwise", listwise_loss),
        pytest.param("sbert", "in_batch", in_batch_loss, marks=pytest.mark.slow),
    ],
)
def test_the_loss_flag_chooses_the_loss(matcher, loss, oracle, stage, tiny_flags, tmp_path):
    """One step on all of train reports the loss of weights that it hardly moves."""
    flags = tiny_flags(matcher) | {"max_steps": 1, "batch_size": 256, "learning_rate": 1e-9}
    flags |= {"loss": loss, "list_size": 5, "dropout": 0, "precision": "float32"}
    stage("train", **flags, run_dir=tmp_path)
    train = Pairs.open(tmp_path / "data/train")  # Each query has one right answer among five.
    expected = oracle(kmatch.load(tmp_path), list(train), train.labels > 0)
    assert points(tmp_path)[-1]["train_loss"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_a_student_learns_its_teachers_scores_on_extra_pairs_and_none_of_dev(
    stage, tiny_flags, trained, tmp_path
):
    teacher, run = trained("re2"), tmp_path / "run"
    train, dev = (list(Pairs.open(teacher / "data" / split)) for split in ("train", "dev"))
    new = [("Is it raining?", 'Yes, "a lot".\nTake a coat.'), (train[0][0], "No.")]
    left_out = [(dev[0][0].upper(), "Leaks."), ("Leaks?", dev[0][0]), train[1], ("Blank?", "")]
    extra = write_csv(
        tmp_path / "x.csv", [("answer", "question"), *(p[::-1] for p in new + left_out)]
    )
    flags = tiny_flags("decatt") | {"max_steps": 300, "learning_rate": 0.01, "eval_steps": 300}
    teaching = {"teacher": teacher, "teacher_weight": 1, "unlabelled_file": extra, "mined_pairs": 2}
    printed = stage("train", **flags, **teaching, precision="float32", run_dir=run)
    assert "Left out: 2 with a query of dev or test, 1 repeated, 1 with a blank text" in printed

    stored = Pairs.open(Run(run).teaching)
    pairs, mined = list(stored), list(stored)[len(train) + 2 :]
    assert pairs[: len(train) + 2] == train + new and len(set(pairs)) == len(pairs)
    assert set(collections.Counter(query for query, _ in mined).values()) == {2}
    assert {text for pair in mined for text in pair} <= {text for pair in train for text in pair}
    assert stored.groups[len(train) + 1] == stored.groups[0] != stored.groups[len(train)]
    expected = kmatch.load(teacher).score(pairs)
    np.testing.assert_allclose(np.load(Run(run).teacher_logits)[:, 0], expected, atol=1e-4)
    assert np.corrcoef(kmatch.load(run).score(pairs), expected)[0, 1] > 0.8

    write_csv(extra, [("answer", "question"), new[0]])
    with pytest.raises(SystemExit, match=r"other settings.*--unlabelled_file"):
        stage("train", **flags, **teaching, precision="float32", run_dir=run)


@pytest.mark.slow
def test_a_teacher_can_score_in_int8(stage, trained, pair_files, tmp_path):
    teacher = trained("bert")
    flags = {"train_file": pair_files["ranking"], "dev_fraction": 0.25, "max_steps": 0}
    stage(
        "train",
        **flags,
        teacher=teacher,
        teacher_layers="0",
        teacher_precision="int8",
        run_dir=tmp_path,
    )
    pairs = list(Pairs.open(Run(tmp_path).teaching))
    expected = kmatch.load(teacher, "int8").score(pairs)
    np.testing.assert_allclose(np.load(Run(tmp_path).teacher_logits)[:, 0], expected, atol=1e-7)


@pytest.mark.slow
def test_a_student_starts_from_the_layers_named(stage, trained, pair_files, tmp_path):
    teacher = trained("bert")
    data = {"train_file": pair_files["ranking"], "dev_fraction": 0.25, "max_steps": 0}
    stage("train", **data, teacher=teacher, teacher_layers="0,-1", run_dir=tmp_path)
    theirs, ours = weights(teacher), weights(tmp_path)
    assert any("block_1" in name for name in ours)
    for name, value in ours.items():
        np.testing.assert_array_equal(value, theirs[name.replace("block_1", "block_0")])


@pytest.mark.slow
def test_a_narrowed_student_is_smaller_and_leaves_as_a_whole_transformer(
    stage, trained, pair_files, tmp_path
):
    teacher, run = trained("bert"), tmp_path / "run"
    data = {"train_file": pair_files["ranking"], "dev_fraction": 0.25, "max_steps": 2}
    stage("train", **data, teacher=teacher, student_size=0.3, run_dir=run)
    theirs, ours = weights(teacher), weights(run)
    name = "encoder/block_0/query_key_value/kernel"
    assert ours[name].size < theirs[name].size
    folder = kmatch.export(run, tmp_path / "out", format="huggingface")
    pairs, expected = list(Pairs.open(run / "data/dev")), [row["score"] for row in predictions(run)]
    np.testing.assert_allclose(kmatch.load(folder).score(pairs), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("matcher", ["re2", "sbert"])
def test_a_continued_run_starts_as_the_earlier_one_ended(
    matcher, stage, trained, pair_files, tmp_path
):
    earlier = trained(matcher)
    data = {"train_file": pair_files["ranking"], "dev_fraction": 0.25, "max_steps": 0}
    stage("train", **data, init_from=earlier, run_dir=tmp_path / "same")
    assert predictions(tmp_path / "same") == predictions(earlier)

    data = {"train_file": pair_files["classification"], "dev_fraction": 0.5, "max_steps": 0}
    printed = stage("train", **data, init_from=earlier, run_dir=tmp_path / "other")
    assert "gets a new one" in printed and "may be too high" in printed
    theirs, ours = weights(earlier), weights(tmp_path / "other")
    new = [name for name in ours if not np.array_equal(ours[name], theirs[name])]
    assert new and all(name.startswith("head/") and ours[name].shape[-1] == 3 for name in new)


@pytest.mark.slow
def test_a_continued_run_keeps_a_vocabulary_that_its_own_data_would_not_give(
    stage, pair_files, tmp_path
):
    tiny = {"matcher": "decatt", "hidden_dim": 8, "embeddings": "random"}
    stage("train", **tiny, train_file=pair_files["binary"], max_steps=0, run_dir=tmp_path / "a")
    rows = [(f"how do I zebra {n}", f"you can {n % 7}", ["yes", "no"][n % 2]) for n in range(60)]
    data = write_csv(tmp_path / "new.csv", [("text_a", "text_b", "label"), *rows])
    stage("train", train_file=data, init_from=tmp_path / "a", max_steps=2, run_dir=tmp_path / "b")
    first, second = ((tmp_path / run / "tokens/vocabulary.json").read_text() for run in "ab")
    assert first == second
    kernels = (weights(tmp_path / run)["logits/kernel"] for run in "ab")
    assert np.abs(np.subtract(*kernels)).max() < 0.01  # Step 0 may well be the best.


@pytest.mark.parametrize(
    ("task", "flags", "message"),
    [
        ("binary", {"loss": "listwise"}, "is for ranking, and this task is classification"),
        ("ranking", {"loss": "in_batch"}, "needs --matcher=sbert"),
        ("ranking", {"list_size": 4}, "does not apply to --loss=pointwise"),
        ("ranking", {"mined_pairs": 4}, "needs a --teacher"),
        ("ranking", {"teacher": "nowhere"}, "is not a finished run"),
        ("regression", {"teacher": True}, "does ranking, and this run does regression"),
        ("ranking", {"teacher": True, "teacher_layers": "0"}, "needs a bert or sbert teacher"),
        ("ranking", {"teacher": True, "student_size": 1}, "--student_size needs a bert or sbert"),
        ("ranking", {"teacher": True, "teacher_layers": "0;1"}, "such as 0,1,-1"),
        ("ranking", {"init_from": True, "hidden_dim": 9}, "--hidden_dim=9 differs from"),
        ("ranking", {"init_from": True, "run_dir": True, "overwrite": "true"}, "the same folder"),
    ],
)
def test_what_does_not_fit_is_refused(task, flags, message, stage, tiny_flags, trained, tmp_path):
    flags = {name: trained("re2") if value is True else value for name, value in flags.items()}
    with pytest.raises(SystemExit, match=message):
        stage("train", **tiny_flags(task=task) | {"run_dir": tmp_path} | flags)


@pytest.mark.slow
def test_sberts_concat_head_starts_by_favouring_like_texts(stage, tiny_flags, tmp_path):
    flags = tiny_flags("sbert", task="binary") | {"max_steps": 0, "head": "concat"}
    stage("train", **flags, run_dir=tmp_path)
    pairs = list(Pairs.open(tmp_path / "data/dev"))
    model = kmatch.load(tmp_path)
    assert model.score([(a, a) for a, _ in pairs]).min() > model.score(pairs).max()


@pytest.mark.slow
def test_sberts_concat_head_starts_level_among_several_classes(stage, tiny_flags, tmp_path):
    flags = tiny_flags("sbert", task="classification") | {"max_steps": 0, "head": "concat"}
    stage("train", **flags, run_dir=tmp_path)
    scores = kmatch.load(tmp_path).score(list(Pairs.open(tmp_path / "data/dev")))
    assert scores == pytest.approx(np.log(1 / 2), abs=1e-6)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"unlabelled_file": "bad.csv"}, "expected 2 cells"),
        ({"teacher_layers": "0,1"}, "must be from 0 to 0"),
        ({"teacher_layers": "0", "max_length": 65}, "at most 64"),
        ({"teacher_layers": "0", "hidden_dim": 8}, "does not apply to --matcher=bert"),
        ({"devices": 64}, "Lower --devices"),
    ],
)
def test_a_mistake_never_costs_the_run_to_overwrite(
    flags, message, stage, trained, tiny_backbone, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "bad.csv", [("question", "answer"), ("a", "b"), ("c", "d", "e")])
    run = Run(shutil.copytree(trained(), tmp_path / "run"))
    if "teacher_layers" not in flags:
        flags = flags | {"embeddings": tiny_backbone}
    with pytest.raises(SystemExit, match=message):
        stage("train", "--overwrite", teacher=trained("bert"), **flags, run_dir=run.root)
    assert run.is_finished and run.best_checkpoint.exists()


@pytest.mark.slow
def test_a_leak_from_a_grandparent_is_kept_with_the_run(stage, trained, tmp_path):
    first = trained("decatt")
    seen = list(Pairs.open(first / "data/train"))[:4]
    header = [("question", "answer", "label")]
    other = write_csv(tmp_path / "other.csv", header + [(f"a {n}", "b", n % 2) for n in range(8)])
    swapped = [(b, a, n % 2) for n, (a, b) in enumerate(seen)]
    for start, dev, name in [
        (first, other, "second"),
        (tmp_path / "second", write_csv(tmp_path / "dev.csv", header + swapped), "third"),
    ]:
        files = {"train_file": other, "dev_file": dev, "run_dir": tmp_path / name}
        stage("train", init_from=start, max_steps=0, **files)
    assert "trained on 4 of the 4 distinct pairs in dev" in Run(tmp_path / "third").warnings[-1]
