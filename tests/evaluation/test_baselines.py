"""Each evaluation reports a simple baseline beside the model's metrics."""

import csv
import shutil

import kmatch


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def test_every_evaluation_has_a_baseline(stage, trained, tmp_path):
    def evaluate(run, rows):
        data = write_csv(tmp_path / "pairs.csv", [("question", "answer", "label"), *rows])
        printed = stage("evaluate", run_dir=run, input_file=data)
        return printed, kmatch.evaluate(run, input_file=data)

    # Shared words put the right answer first for one query, and second for the other.
    rows = [("red fox", "a red fox", 1), ("red fox", "blue", 0), ("cat", "cat", 0), ("cat", "b", 1)]
    printed, metrics = evaluate(shutil.copytree(trained(), tmp_path / "ranker"), rows)
    assert (metrics["baseline_map"], metrics["baseline_p@1"]) == (0.75, 0.5)
    assert "baseline (BM25): map 0.7500" in printed

    # The threshold comes from train, where the right answers share more with their questions.
    rows = [("red fox", "red fox", "yes"), ("cat", "b", "yes"), ("cat", "dog", "no")]
    _, metrics = evaluate(shutil.copytree(trained(task="binary"), tmp_path / "binary"), rows)
    assert (metrics["baseline"], metrics["baseline_recall"]) == ("character TF-IDF", 0.5)
    assert metrics["verdict"]["baseline_value"] == metrics["baseline_f1"] == 2 / 3
