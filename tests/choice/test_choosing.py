"""With no matcher named, train races the candidates and ends with one ordinary run."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import kmatch
from kmatch.choice import work
from kmatch.storage import artifacts
from kmatch.storage.run import Run
from tests.support.pairs import product_rows, write_rows

pytestmark = pytest.mark.usefixtures("field")
NEW = [row[:2] for row in product_rows(20, seed=1)]


def outcome(folder):
    """Returns what was tried, without the speeds, and the winner's scores on dev."""
    choice = Run(Path(folder)).choice
    for trial in choice["trials"]:
        del trial["pairs_per_second"]
    return choice, Path(folder, "eval/dev/predictions.jsonl").read_text()


def test_the_signals_win_on_model_numbers_and_the_run_is_an_ordinary_one(stage, products):
    printed = stage("train", train_file=products, effort="quick")
    [run] = Path("runs").iterdir()
    assert "To train the winner directly: --matcher=lexical" in printed
    assert "nobody/reranker is not cached and could not be downloaded" in printed
    assert "Choosing by f1" in printed and "chosen for the best f1" in printed
    assert not Run(run).race.exists()
    assert [row["predicted_label"] for row in kmatch.load(run).predict(NEW)] == list("10000" * 4)

    again = stage("train", train_file=products, effort="quick")
    assert "nothing was trained" in again and "Choosing" not in again
    with pytest.raises(SystemExit, match="was chosen with --effort=quick"):
        stage("train", train_file=products, run_dir=run, effort="thorough")
    other = write_rows(Path("other.csv"), product_rows(100, seed=2))
    with pytest.raises(SystemExit, match="holds other data"):
        stage("train", train_file=other, run_dir=run)


def test_effort_is_refused_beside_a_matcher(stage, products):
    with pytest.raises(SystemExit, match="--effort applies only when train chooses"):
        stage("train", train_file=products, flagfile="re2", effort="quick")


@pytest.mark.slow
def test_kills_change_nothing_and_the_printed_flags_train_the_winner(stage, monkeypatch):
    # The label depends on the length of a word, which only training can discover.
    rows = [(a, b, "abc"[len(a) % 3]) for a, b, _ in product_rows(150)]
    flags = {"train_file": write_rows(Path("things.csv"), rows), "learning_rate": 0.02}
    printed = stage("train", **flags, run_dir="unbroken")
    choice, scores = outcome("unbroken")
    assert "epochs" in choice["flags"]  # A fine-tune has won.

    shutil.rmtree("cache")
    whole, seen = artifacts.whole, set()

    def interrupting(path):
        is_step = path.suffix == ".npz" or path.name in ("choice.json", "best.safetensors")
        if is_step and path not in seen:
            seen.add(path)
            if len(seen) % 2 == 0 or path.suffix != ".npz":  # The folds are all alike.
                raise KeyboardInterrupt
        return whole(path)

    with monkeypatch.context() as patch:
        patch.setattr(artifacts, "whole", interrupting)
        while not Run(Path("killed")).is_finished:
            try:
                stage("train", **flags, run_dir="killed")
            except SystemExit as stopped:
                assert stopped.code == 130
    assert len(seen) >= 6
    assert outcome("killed") == (choice, scores)

    shutil.rmtree("cache")
    direct = printed.partition("To train the winner directly: ")[2].splitlines()[0]
    stage("train", *shlex.split(direct), train_file=flags["train_file"], run_dir="direct")
    assert Path("direct/eval/dev/predictions.jsonl").read_text() == scores


@pytest.mark.slow
@pytest.mark.parametrize("task", ["ranking", "classification", "regression"])
def test_every_task_chooses_and_reports(stage, pair_files, task):
    model = kmatch.train(pair_files[task], run_dir="run", max_steps=2)
    stage("report", run_dir="run")
    page = Path("run/report.html").read_text()
    assert page.index("Verdict: the model") < page.index("What was tried")
    assert np.isfinite(model.score(NEW)).all()
    assert "nothing was trained" in stage("train", run_dir="run", max_steps=2)


@pytest.mark.slow
def test_a_large_file_races_on_a_sample_and_trains_on_all(stage, monkeypatch):
    monkeypatch.setitem(work.LIMITS, "normal", work.LIMITS["normal"]._replace(sample_pairs=100))
    stage("train", train_file=write_rows(Path("many.csv"), product_rows(600)), run_dir="run")
    run = Run(Path("run"))
    assert run.choice["pairs"] == 100
    assert run.training_summary["train_pairs"] > 500 and run.training_summary["steps"] > 0
    assert json.loads(Path("run/eval/dev/metrics.json").read_text())["f1"] > 0.9


@pytest.mark.slow
def test_a_large_files_evaluations_span_the_queries_that_are_trained_on(stage, monkeypatch):
    monkeypatch.setitem(work.LIMITS, "normal", work.LIMITS["normal"]._replace(sample_pairs=100))
    rows = [
        (f"question {query}", f"reply {query + miss}", int(miss == 0 and query % 3 == 0))
        for query in range(120)
        for miss in range(4)
    ]  # Two of three queries have no right answer, so training skips them.
    stage("train", train_file=write_rows(Path("many.csv"), rows), task="ranking", run_dir="run")
    points = json.loads(Run(Path("run")).history.read_text())["points"]
    assert sum(point["step"] > 0 for point in points) in (4, 5)
