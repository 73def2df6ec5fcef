"""The compare stage agrees with SciPy and trec_eval on runs with made-up predictions."""

import collections
import json
import re

import numpy as np
import pytest
import pytrec_eval
from scipy import stats
from sklearn import metrics

from kmatch.experiments.comparison import winner


def row_of(printed, name):
    [line] = [line for line in printed.splitlines() if line.startswith(f"{name}  ")]
    return re.split(r"  +", line)


def average_precisions(rows):
    labels, scores = collections.defaultdict(dict), collections.defaultdict(dict)
    for n, row in enumerate(rows):
        labels[str(row["group"])][str(n)] = int(row["label"])
        scores[str(row["group"])][str(n)] = row["score"]
    by_query = pytrec_eval.RelevanceEvaluator(labels, {"map"}).evaluate(scores)
    return [by_query[query]["map"] for query in labels if any(labels[query].values())]


def correctness(rows):
    return [float(row["label"] == row["predicted_label"]) for row in rows]


@pytest.mark.parametrize(
    ("task", "items"), [("ranking", average_precisions), ("binary", correctness)]
)
def test_two_runs_get_scipys_paired_test(stage, made_up_run, tmp_path, task, items):
    old = items(made_up_run(tmp_path / "old", task=task))
    new = items(made_up_run(tmp_path / "new", skill=9, task=task))
    flags = {"run_dir": tmp_path / "new", "metric": "map" if task == "ranking" else "accuracy"}
    printed = stage("compare", f"--run_dir={tmp_path / 'old'}", **flags)
    _, seeds, mean, _, gain, interval, _, _, verdict = row_of(printed, "new")
    assert (seeds, mean) == ("1", f"{np.mean(new):.4f}")
    assert gain == f"{np.mean(new) - np.mean(old):+.4f}"
    assert interval == "{:+.4f} to {:+.4f}".format(*stats.ttest_rel(new, old).confidence_interval())
    assert verdict == "better, in these runs only"


def test_a_metric_that_is_no_mean_over_pairs(stage, made_up_run, tmp_path):
    rows = made_up_run(tmp_path / "run", skill=1, task="binary")
    auc = metrics.roc_auc_score([row["label"] for row in rows], [row["score"] for row in rows])
    _, _, mean, interval = row_of(stage("compare", run_dir=tmp_path, metric="auc"), "run")
    low, high = map(float, interval.split(" to "))
    assert mean == f"{auc:.4f}"
    assert low + 0.05 < auc < high - 0.05


def test_groups_of_seeds_in_the_terminal_and_in_markdown(stage, made_up_run, tmp_path):
    maps = {
        cell: [
            np.mean(average_precisions(made_up_run(tmp_path / cell / f"seed-{seed}", seed, skill)))
            for seed in range(5)
        ]
        for cell, skill in {"<b>|good": 9, "plain": 0, "same": 0.01}.items()
    }
    (tmp_path / "plain/seed-5").mkdir()  # Not finished.
    printed = stage("compare", run_dir=tmp_path, baseline="plain", output_file=tmp_path / "t.md")
    expected = ["5", f"{np.mean(maps['plain']):.4f}", f"{np.std(maps['plain'], ddof=1):.4f}"]
    assert row_of(printed, "plain")[1:4] == expected
    assert row_of(printed, "<b>|good")[-1] == "better"
    assert row_of(printed, "same")[-1] == "no measurable difference"
    table = (tmp_path / "t.md").read_text()
    assert f"| plain | {' | '.join(expected)} |" in table
    assert r"| \<b\>\|good | 5 |" in table


def test_cells_of_one_name_are_told_apart(stage, made_up_run, tmp_path):
    for sweep in "ab":
        made_up_run(tmp_path / sweep / "re2/seed-0")
    printed = stage("compare", f"--run_dir={tmp_path / 'a'}", run_dir=tmp_path / "b/re2")
    assert row_of(printed, tmp_path / "a/re2")[-1] == "baseline"
    assert row_of(printed, tmp_path / "b/re2")[-1] == "the same results"


@pytest.mark.parametrize(
    ("folder", "run", "flags", "message"),
    [
        ("b/seed-0", {"task": "binary"}, {}, "have different data"),
        ("a/seed-1", {"seed": 1, "epochs": 3}, {}, "must differ in their seed, and in nothing"),
        ("a/seed-1", {"seed": 0}, {}, "must differ in their seed"),
        ("b/seed-0", {}, {"baseline": "c"}, "--baseline must be one of a  b"),
        ("b/seed-0", {}, {"metric": "f1"}, "no f1"),
        ("b/seed-0", {}, {"split": "test"}, "no test split"),
    ],
)
def test_what_cannot_be_compared_is_refused(
    stage, made_up_run, tmp_path, folder, run, flags, message
):
    made_up_run(tmp_path / "a/seed-0")
    made_up_run(tmp_path / folder, **run)
    with pytest.raises(SystemExit, match=message):
        stage("compare", run_dir=tmp_path, **flags)


@pytest.mark.parametrize("end", [-20, 0])
def test_damaged_predictions_are_refused(stage, made_up_run, tmp_path, end):
    made_up_run(tmp_path / "run")
    path = tmp_path / "run/eval/dev/predictions.jsonl"
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(SystemExit, match="is damaged"):
        stage("compare", run_dir=tmp_path)


def test_scores_in_another_precision_are_not_compared(stage, made_up_run, tmp_path):
    made_up_run(tmp_path / "run")
    path = tmp_path / "run/eval/dev/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"precision": "mixed_bfloat16"}))
    with pytest.raises(SystemExit, match=r"--precision=mixed_bfloat16.*kmatch evaluate"):
        stage("compare", run_dir=tmp_path)


def test_a_cell_that_lost_a_seed_or_has_no_metric_cannot_win():
    assert winner({"a": [0.5, 0.6], "b": [0.9], "c": [0.7, 0.5], "d": [np.nan, 1]}) == "c"
