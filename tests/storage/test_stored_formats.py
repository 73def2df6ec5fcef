"""What a released kmatch stored opens, scores, resumes and compares as it did then."""

import dataclasses
import json
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import kmatch
import stages.train
from kmatch.settings import run as run_settings
from kmatch.settings.data import DataSettings
from kmatch.settings.options import option
from kmatch.settings.training import TrainingSettings
from kmatch.training import resume_points
from stages.cli.command_line import parse

ARCHIVES = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*.tar.xz"))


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


@pytest.fixture
def later_release(monkeypatch):
    """Gives the data's and training's settings new fields or defaults, as a release might."""

    def change(data, training):
        groups = run_settings.GROUPS
        for old, options in [(DataSettings, data), (TrainingSettings, training)]:
            fields = [(name, type(field.default), field) for name, field in options.items()]
            new = dataclasses.make_dataclass(
                old.__name__, fields, bases=(old,), frozen=True, kw_only=True
            )
            groups = tuple(new if group is old else group for group in groups)
            for module in [m for name, m in sys.modules.items() if name.startswith("kmatch")]:
                if vars(module).get(old.__name__) is old:
                    monkeypatch.setattr(module, old.__name__, new)
        monkeypatch.setattr(run_settings, "GROUPS", groups)
        monkeypatch.setattr(stages.train, "GROUPS", (stages.train.GROUPS[0], *groups))

    return change


def folder_of(flags):
    return stages.train.plan_from(parse(flags, stages.train.GROUPS)).run.root.as_posix()


def test_new_flags_leave_a_runs_folder_and_data_as_they_are(stage, expected, later_release):
    later_release({"dialect": option("any", "")}, {"noise": option(0.0, "")})
    run = expected["runs"]["re2"]
    flags = run["flags"].split()
    assert folder_of(flags) == run["folder"]
    assert "nothing was trained" in stage("train", *flags)
    assert folder_of([*flags, "--noise=0.5"]) != run["folder"]
    assert folder_of([*flags, "--dialect=excel"]) != run["folder"]
    with pytest.raises(SystemExit, match=r"other settings \(--noise=0.0\)"):
        stage("train", *flags, noise=0.5, run_dir=run["folder"])


def test_changed_defaults_make_a_new_run_but_a_stored_one_resumes(stage, expected, later_release):
    later_release(
        {"header": option("yes", "")},
        {"learning_rate": option(0.5, ""), "noise": option(0.5, "", before=0.0)},
    )
    run = expected["runs"]["re2"]
    assert folder_of(run["flags"].split()) != run["folder"]
    printed = stage("train", *run["flags"].split(), run_dir="interrupted/re2")
    assert "keeps its stored settings: --learning_rate=0.001 --noise=0.0" in printed
    last = json.loads(Path("interrupted/re2/train/history.json").read_text())["points"][-1]
    assert last["train_loss"] == pytest.approx(run["last_train_loss"], rel=1e-3)


def test_what_older_runs_count_as_having_never_changes():
    """Add a line for each new setting. If a default changes, keep its line true with `before`."""
    assert run_settings.values_before() == {
        "separator": "auto",
        "min_precision": None,
        "min_recall": None,
        "blend": False,
        "folds": None,
        "critic_activation": "relu",
        "paired_columns": False,
        "regularizer_share": None,
        "prompts": None,
        "student_size": None,
        "teacher_precision": None,
    }


def test_a_run_resumes_by_its_folder_alone_without_its_files_or_backbone(
    stage, expected, monkeypatch
):
    run, save = expected["runs"]["bert"], resume_points.save

    def save_then_interrupt(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(resume_points, "save", save_then_interrupt)
        stage("train", run_dir="interrupted/bert", checkpoint_seconds=0)
    names = safetensors.numpy.load_file("interrupted/bert/train/latest.safetensors").keys()
    assert {"matcher/logits/bias", "optimizer/matcher/logits/bias/momentum"} < names

    shutil.rmtree("backbone")
    Path("classes.csv").unlink()
    assert "Resuming from step 4" in stage("train", run_dir="interrupted/bert")
    last = json.loads(Path("interrupted/bert/train/history.json").read_text())["points"][-1]
    assert last["train_loss"] == pytest.approx(run["last_train_loss"], rel=1e-3)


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
