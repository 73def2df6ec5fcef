"""A run folder is never mixed with another run, overwritten unasked or used by two processes."""

import contextlib
import itertools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kmatch.storage import run_files
from kmatch.storage.run import Run


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained(), tmp_path / "run")


def test_the_same_command_on_a_finished_run_trains_nothing(stage, tiny_flags, run):
    before = contents(run)
    assert "nothing was trained" in stage("train", **tiny_flags(), run_dir=run)
    assert contents(run) == before


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train", {"seed": 1}, r"other settings \(--seed=0\)"),
        ("train", {"regularizer": "wd"}, "--regularizer=none"),
        ("train", {"dev_fraction": 0.5}, "other data"),
        ("ingest", {"max_length": 32}, "--max_length=128"),
    ],
)
def test_other_data_or_settings_are_refused(stage, tiny_flags, run, name, change, message):
    before = contents(run)
    with pytest.raises(SystemExit, match=f"{message}.*--overwrite"):
        stage(name, **tiny_flags() | change, run_dir=run)
    assert contents(run) == before


@pytest.mark.slow
def test_overwrite_leaves_nothing_of_the_old_model(stage, tiny_flags, run, pair_files):
    stage("evaluate", run_dir=run, input_file=pair_files["ranking"])
    (run / "notes.txt").write_text("mine")
    stage("train", "--overwrite", **tiny_flags(task="binary"), run_dir=run)
    assert [path.name for path in (run / "eval").iterdir()] == ["dev"]
    assert "accuracy" in json.loads((run / "eval/dev/metrics.json").read_text())
    assert len(list((run / "tensorboard").iterdir())) == 1
    assert (run / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "mistake", [{"label_column": "none"}, {"embeddings": "none.txt"}, {"metric": "f1"}]
)
def test_overwrite_with_a_mistake_keeps_the_old_run(stage, tiny_flags, run, mistake):
    before = contents(run)
    with pytest.raises(SystemExit, match=next(iter(mistake))):
        stage("train", "--overwrite", **tiny_flags() | mistake, run_dir=run)
    assert contents(run) == before


@pytest.mark.parametrize("name", ["data/mine.csv", "data/manifest.json", "eval/manifest.json"])
def test_a_users_own_folders_are_never_replaced(stage, tiny_flags, tmp_path, name):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text("{}")
    (tmp_path / ".draft-notes.md").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match=r"not part of a kmatch run|not written by kmatch"):
        stage("train", "--overwrite", **tiny_flags(), run_dir=tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_a_users_files_inside_a_run_survive_every_stage(stage, tiny_flags, run):
    shutil.copytree(run / "eval/dev", run / "eval/dev_before")
    folders = ["", "data", "data/test", "tokens/dev", "train", "tensorboard", "eval", "eval/dev"]
    for name in [".draft-notes.md", ".draft-1-notes.md", "data/metrics.json"]:
        (run / name).write_text(name)
    for folder in folders:
        (run / folder).mkdir(exist_ok=True)
        (run / folder / "mine.txt").write_text(folder)
    mine = {
        path: content
        for path, content in contents(run).items()
        if re.search("mine|notes|dev_before|data/metrics", str(path))
    }
    assert len(mine) == 15
    stage("evaluate", run_dir=run)
    stage("train", "--overwrite", **tiny_flags(task="binary"), run_dir=run)
    assert mine.items() <= contents(run).items()
    assert "accuracy" in json.loads((run / "eval/dev/metrics.json").read_text())


def test_evaluate_writes_over_no_file_of_a_users(stage, run):
    (run / "eval/train").mkdir()
    (run / "eval/train/metrics.json").write_text("mine")
    with pytest.raises(SystemExit, match="not written by kmatch"):
        stage("evaluate", run_dir=run, split="train")
    assert (run / "eval/train/metrics.json").read_text() == "mine"


def test_every_file_of_a_run_is_known_as_its_own(run):
    assert [p for p in contents(run) if not run_files.is_own_file(Run(run), run / p)] == []


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1e30, 100])
def test_the_old_model_stays_when_its_replacement_diverges(stage, tiny_flags, run, rate):
    before = contents(run)
    with pytest.raises(SystemExit, match="diverged"):
        stage("train", "--overwrite", **tiny_flags(), learning_rate=rate, run_dir=run)
    assert before.items() <= contents(run).items()
    assert not Run(run).replacement.best_checkpoint.exists()


@pytest.mark.parametrize("survived", range(0, 70, 5))
def test_a_kill_while_a_run_is_replaced_ends_in_the_new_run(trained, run, survived, monkeypatch):
    new = trained(task="binary")
    shutil.copytree(new, Run(run).replacement.root)
    (run / "data/train/mine.txt").write_text("mine")
    calls = itertools.count()

    def dying(original):
        def call(*args, **kwargs):
            if next(calls) > survived:
                raise KeyboardInterrupt
            return original(*args, **kwargs)

        return call

    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        for name in ("rename", "unlink"):
            patch.setattr(Path, name, dying(getattr(Path, name)))
        run_files.accept_replacement(Run(run))
    with run_files.locked(Run(run)):
        assert contents(run) == contents(new) | {Path("data/train/mine.txt"): b"mine"}


def test_the_sample_never_replaces_a_users_data(stage, run):
    before = contents(run)
    with pytest.raises(SystemExit, match="--train_file or --dataset again"):
        stage("train", "--overwrite", task="ranking", embeddings="random", run_dir=run)
    assert contents(run) == before


def test_an_input_inside_the_run_is_not_deleted(stage, tiny_flags, run, pair_files):
    inside = shutil.copy(pair_files["binary"], run / "data" / "week2.csv")
    with pytest.raises(SystemExit, match="Move it"):
        stage("train", "--overwrite", **tiny_flags() | {"train_file": inside}, run_dir=run)
    assert inside.exists()


@pytest.mark.slow
def test_training_uses_the_data_that_was_ingested(stage, tiny_flags, tmp_path):
    flags = tiny_flags("decatt", task="binary")
    data = {name: flags.pop(name) for name in ("train_file", "dev_fraction")}
    stage("ingest", **data, embeddings="random", run_dir=tmp_path)
    ingested = contents(tmp_path / "data")
    assert "bundled sample" not in stage("train", **flags, run_dir=tmp_path)
    assert contents(tmp_path / "data") == ingested


def test_the_default_folder_follows_content_and_settings(stage, tiny_flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = tiny_flags()
    moved = shutil.copy(flags["train_file"], tmp_path / "moved.csv")
    for change, folders in [({}, 1), ({"train_file": moved}, 1), ({"seed": 1}, 2)]:
        stage("ingest", **flags | change)
        assert len(list(tmp_path.glob("runs/re2-*"))) == folders


def test_with_no_data_flags_it_says_that_it_uses_the_sample(stage, tiny_backbone, tmp_path):
    assert "bundled sample" in stage("ingest", embeddings=tiny_backbone, run_dir=tmp_path)


def test_two_processes_cannot_share_a_run(tiny_flags, run):
    flags = [f"--{name}={value}" for name, value in (tiny_flags() | {"run_dir": run}).items()]
    with run_files.locked(Run(run)):
        other = subprocess.run([sys.executable, "-m", "stages.train", *flags], capture_output=True)
    assert other.returncode == 1
    assert b"Another process is using" in other.stderr


@pytest.mark.parametrize("artifact", ["data", "tokens", "train"])
def test_a_newer_format_is_refused(stage, tiny_flags, run, artifact):
    manifest = run / artifact / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    for name, flags in [("evaluate", {}), ("export", {}), ("train", tiny_flags())]:
        with pytest.raises(SystemExit, match=r"format version 99.*Upgrade"):
            stage(name, **flags, run_dir=run)


def test_a_damaged_checkpoint_is_named(stage, run):
    checkpoint = run / "train" / "best.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(SystemExit, match=r"best\.safetensors is damaged"):
        stage("evaluate", run_dir=run)
