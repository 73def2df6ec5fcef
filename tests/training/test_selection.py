"""Every run chooses its checkpoint and threshold soundly, and says how it fares."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kmatch
from kmatch.evaluation.verdicts import describe_verdict
from kmatch.storage.run import Run
from tests.support.pairs import product_rows, write_rows
from tests.support.refusals import refused


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def history(run):
    return json.loads(Path(run, "train/history.json").read_text())["points"]


@pytest.mark.slow
def test_step_0_wins_if_training_only_harms(stage, tiny_flags):
    # Dev's matches are copies, which any encoder finds, and train teaches that they are wrong.
    header, texts = ("qid", "question", "answer", "label"), [row[0] for row in product_rows(60)]
    for name, copy_label in (("train", 0), ("dev", 1)):
        rows = [(n, a, a, copy_label) for n, a in enumerate(texts)]
        rows += [(n, a, texts[n - 1], 1 - copy_label) for n, a in enumerate(texts)]
        write_rows(Path(f"{name}.csv"), rows, header)
    flags = tiny_flags("sbert") | {"train_file": "train.csv", "dev_file": "dev.csv"}
    # One such step takes the slope of the head from 10 to below 0, whatever the rounding.
    flags |= {"learning_rate": 20, "max_steps": 1, "warmup_fraction": 0}
    stage("train", **flags, run_dir="run")
    start, *later = (point["dev"]["map"] for point in history("run"))
    assert start > max(later)
    assert kmatch.evaluate("run")["map"] == pytest.approx(start, abs=0.02)
    assert Run(Path("run")).training_summary["best_step"] == 0


@pytest.mark.slow
def test_a_tiny_dev_chooses_nothing_and_memorised_labels_are_not_believed(stage):
    random = np.random.default_rng(0)
    rows = [(f"w{row} w{row}", f"w{row} w{row}", random.integers(2)) for row in range(150)]
    flags = {"matcher": "decatt", "embeddings": "random", "hidden_dim": 16, "learning_rate": 0.02}
    data = write_rows(Path("noise.csv"), rows)
    printed = stage("train", **flags, train_file=data, epochs=30, blend=True, run_dir="run")
    summary = Run(Path("run")).training_summary
    assert "fold 3 of 3" in printed and summary["best_step"] == summary["steps"]
    assert history("run")[-1]["train_loss"] < 0.3  # It has learned train's labels by heart.
    verdict = summary["cross_validation"]
    assert verdict["pairs"] == 150 and verdict["interval"][0] < 0.5 < verdict["interval"][1]


def test_a_model_that_loses_says_so_and_names_the_command(stage):
    rows = product_rows(200)
    data = write_rows(Path("my pairs.csv"), rows)
    flags = {"matcher": "decatt", "embeddings": "random", "hidden_dim": 2, "max_steps": 0}
    printed = stage("train", **flags, train_file=data, dev_fraction=0.5, run_dir="run")
    assert "Verdict: the model loses to character TF-IDF on dev. Its f1" in printed
    assert "kmatch train --train_file='my pairs.csv' --dev_fraction=0.5\n" in printed

    stored = Path("run/eval/dev/metrics.json")
    metrics = json.loads(stored.read_text())
    metrics["verdict"]["gain_interval"][1] = 0.01  # Now the loss may be luck.
    stored.write_text(json.dumps(metrics))
    assert "is not measurably better than" in describe_verdict(Run(Path("run")))


def test_a_bound_sets_the_threshold(stage, pair_files):
    flags = {"matcher": "lexical", "train_file": pair_files["binary"]}
    assert "and a recall of 1.000" in stage("train", **flags, min_recall=1, run_dir="run")
    assert kmatch.evaluate("run", split="dev")["recall"] > 0.7
    with pytest.raises(SystemExit, match="--min_precision applies only to two classes"):
        stage("train", **flags | {"train_file": pair_files["ranking"]}, min_precision=0.9)


@pytest.mark.slow
def test_predict_and_export_take_another_threshold(stage, trained, exported, pair_files):
    run = shutil.copytree(trained(task="binary"), "run")
    pairs = pd.read_csv(pair_files["binary"])
    cut = float(np.median(kmatch.load(run).score(pairs))) + 1e-3
    files = {"input_file": pair_files["binary"], "output_file": "out.csv"}
    stage("export", run_dir=run, export_dir="strict", threshold=cut)
    for flags in ({"model": exported(task="binary"), "threshold": cut}, {"model": "strict"}):
        stage("predict", **flags, **files)
        scored = pd.read_csv("out.csv")
        assert 0.2 < (scored.score >= cut).mean() < 0.8
        assert ((scored.score >= cut) == (scored.predicted_label == "yes")).all()
    with refused("--threshold applies only to a model with two classes"):
        kmatch.load(exported()).set_threshold(0)


@pytest.mark.slow
def test_an_english_model_on_german_text_says_so(stage):
    rows = [
        (f"Wie ändere ich mein Passwort {n}?", "Nutzen Sie den Link.", n % 2) for n in range(40)
    ]
    flags = {"matcher": "sbert", "max_steps": 0, "train_file": write_rows(Path("de.csv"), rows)}
    printed = stage("train", **flags, run_dir="run")
    assert "knows only English" in printed and "paraphrase-multilingual" in printed
