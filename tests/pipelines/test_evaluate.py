"""The evaluate stage scores new files as it scores the run's own splits."""

import csv
import json
import shutil

import pytest

HEADER = "question,answer,label,question_id\n"


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained(), tmp_path / "run")


def predictions(folder):
    return [
        json.loads(row) for row in (folder / "predictions.jsonl").read_text("utf-8").splitlines()
    ]


def test_a_file_scores_as_the_split_does_and_changes_nothing_else(stage, run, pair_files):
    before = {path: path.read_bytes() for path in run.rglob("*.*") if path.is_file()}
    stage("evaluate", run_dir=run, input_file=pair_files["ranking"])
    [folder] = run.glob("eval/files/ranking-*")
    in_file, in_dev = (
        {row["line"]: row["score"] for row in predictions(each)}
        for each in (folder, run / "eval/dev")
    )
    assert len(in_file) == 200
    assert {line: in_file[line] for line in in_dev} == pytest.approx(in_dev, abs=1e-5)
    shutil.rmtree(folder)
    assert {path: path.read_bytes() for path in run.rglob("*.*") if path.is_file()} == before


def test_every_row_of_a_glob_is_accounted_for(stage, run, tmp_path):
    (tmp_path / "a.csv").write_text(
        HEADER + "How so?,This way.,1,1\nHow so?,,0,1\nHow so?,No way.,0,1\n"
    )
    (tmp_path / "b.csv").write_text(
        HEADER + "Why so?,Who knows.,?,2\nWhy so?,As it is.,1,2\nWhy so?,On Monday.,0,2\n"
    )
    printed = stage("evaluate", run_dir=run, input_file=tmp_path / "*.csv", ignore_label="?")
    assert "1 (blank text), 1 (ignored label)" in printed
    [folder] = run.glob("eval/files/*")
    places = [(row["file"][-5:], row["line"]) for row in predictions(folder)]
    assert places == [("a.csv", 2), ("a.csv", 4), ("b.csv", 3), ("b.csv", 4)]


def test_lone_candidates_are_refused_rather_than_scored_perfectly(stage, run, tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + "How so?,This way.,1,1\nWhy so?,As it is.,1,2\n")
    with pytest.raises(SystemExit, match="several candidates"):
        stage("evaluate", run_dir=run, input_file=tmp_path / "a.csv")


def test_a_file_of_right_answers_is_refused_rather_than_scored_perfectly(stage, run, tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + "How so?,This way.,1,1\nHow so?,As it is.,1,1\n")
    with pytest.raises(SystemExit, match="cannot tell a good model from a bad one"):
        stage("evaluate", run_dir=run, input_file=tmp_path / "a.csv")
    assert not list(run.glob("eval/files/*"))


def test_another_precision_or_count_of_queries_gets_a_folder_of_its_own(stage, run):
    before = {path: path.read_bytes() for path in (run / "eval/dev").iterdir()}
    stage("evaluate", run_dir=run, precision="mixed_bfloat16", ranking_queries="all")
    assert {path: path.read_bytes() for path in (run / "eval/dev").iterdir()} == before
    assert len(predictions(run / "eval/dev-mixed_bfloat16-all_queries")) > 0


def test_training_reports_its_own_figures_after_another_evaluation(stage, tiny_flags, run):
    assert "all of them" in stage("evaluate", run_dir=run, ranking_queries="all")
    assert "those with a right answer" in stage("train", **tiny_flags(), run_dir=run)


@pytest.mark.slow
def test_unnamed_texts_keep_the_order_that_training_had(stage, tiny_flags, pair_files, tmp_path):
    _, *rows = csv.reader(pair_files["binary"].read_text("utf-8").splitlines())
    labelled, new, run = tmp_path / "labelled.tsv", tmp_path / "new.tsv", tmp_path / "run"
    labelled.write_text("".join(f"{label}\t{b}\t{a}\n" for a, b, label in rows), "utf-8")
    new.write_text("".join(f"{b}\t{a}\n" for a, b, _ in rows), "utf-8")
    flags = tiny_flags("decatt") | {"train_file": labelled, "text_a_column": 3, "text_b_column": 2}
    stage("train", **flags, run_dir=run)

    stage("evaluate", run_dir=run, input_file=labelled)
    evaluated = predictions(next(run.glob("eval/files/*")))
    assert [row["text_a"] for row in evaluated] == [a for a, _, _ in rows]
    stage(
        "predict",
        model=run,
        input_file=new,
        output_file=tmp_path / "predictions.jsonl",
        header="no",
    )
    scores = [row["score"] for row in predictions(tmp_path)]
    assert scores == pytest.approx([row["score"] for row in evaluated], abs=1e-5)
