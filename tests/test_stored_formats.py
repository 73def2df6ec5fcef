"""What a released kmatch stored opens, scores, resumes and compares as it did then."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import kmatch

ARCHIVES = sorted(Path(__file__).with_name("fixtures").glob("format-*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def expected(request, tmp_path, monkeypatch):
    """Unpacks an archive into the working folder, and gives what its release computed."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def assert_predicts_as(model, expected, name):
    found = kmatch.load(model).predict(expected["pairs"])
    stored = expected["runs"][name]["predictions"]
    assert found == [pytest.approx(row, abs=2e-5) for row in stored]


def assert_answers_as_stored(faq, expected):
    stored = expected["faq"]
    assert faq.cutoff == stored["cutoff"]
    for found, (answered, ranked) in zip(
        faq.answers(stored["queries"]), stored["answers"], strict=True
    ):
        assert found.answered == answered
        assert [list(each) for each in found.candidates] == [
            pytest.approx(each, abs=2e-5) for each in ranked
        ]


@pytest.mark.parametrize("name", ["re2", "ri_match", "bert", "sbert"])
def test_the_same_command_finds_the_run_which_scores_as_before(stage, expected, name):
    run = expected["runs"][name]
    printed = stage("train", *run["flags"].split())
    assert f"Run: {run['folder']}\n" in printed
    assert "nothing was trained" in printed
    assert_predicts_as(run["folder"], expected, name)


@pytest.mark.parametrize("name", ["re2", "bert"])
def test_an_interrupted_run_ends_where_the_unbroken_one_did(stage, expected, name):
    run, folder = expected["runs"][name], Path("interrupted", name)
    assert "Resuming from step 3" in stage("train", *run["flags"].split(), run_dir=folder)
    last = json.loads((folder / "train/history.json").read_text())["points"][-1]
    assert last["train_loss"] == pytest.approx(run["last_train_loss"], rel=1e-3)
    resumed, unbroken = (
        safetensors.numpy.load_file(Path(each, "train/best.safetensors"))
        for each in (folder, run["folder"])
    )
    assert resumed.keys() == unbroken.keys()
    # Adam turns rounding errors into steps where a gradient is 0, so a few weights may differ.
    gaps = np.concatenate([np.abs(resumed[key] - unbroken[key]).ravel() for key in unbroken])
    assert np.quantile(gaps, 0.95) < 1e-4


def test_a_sweep_is_finished_and_compares_as_before(stage, expected):
    def figures(table):
        return [line.split()[:9] for line in table.splitlines() if line.startswith("decatt")]

    planned = stage("sweep", "--dry_run", *expected["sweep"]["flags"].split())
    assert planned.count("is finished") == 4
    stored = figures(expected["sweep"]["comparison"])
    assert len(stored) == 2
    assert figures(stage("compare", run_dir="sweep")) == stored


def test_exports_score_and_answer_without_their_runs(expected):
    shutil.rmtree("runs")
    assert_predicts_as("exports/plain", expected, "re2")
    faq = kmatch.faq("exports/faq", "faq.csv", candidate_column="entry")
    assert_answers_as_stored(faq, expected)


def test_a_run_with_the_words_tokenizer_exports_again_with_its_scores(expected):
    version = kmatch.export(expected["runs"]["re2"]["folder"], "exports/plain")
    assert version.name == "2"
    assert_predicts_as(version, expected, "re2")


def test_a_run_keeps_its_cutoff_and_exports_it_again(expected):
    run = expected["runs"]["sbert"]["folder"]
    assert_answers_as_stored(kmatch.faq(run, "faq.csv", candidate_column="entry"), expected)
    flags = {"candidates_file": "faq.csv", "candidate_column": "entry", "answer_column": "answer"}
    version = kmatch.export(run, "exports/faq", **flags)
    assert kmatch.load(version).metadata["match"]["cutoff"] == expected["faq"]["cutoff"]
