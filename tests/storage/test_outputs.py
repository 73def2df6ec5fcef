"""No stage overwrites its own inputs, or a user's file that it was not told to replace."""

import errno
import shutil
import tempfile
from pathlib import Path

import pytest

import kmatch


@pytest.fixture
def run(trained, pair_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(pair_files["ranking"], "pairs.csv")
    Path("new.csv").write_text("question,answer\nWhere is it?,On its way.\n")
    return shutil.copytree(trained(), tmp_path / "run")


def assert_refused(stage, model, output, message):
    before = Path(output).read_bytes()
    with pytest.raises(SystemExit, match=message):
        stage("predict", model=model, input_file="new.csv", output_file=output)
    assert Path(output).read_bytes() == before


@pytest.mark.slow
def test_an_output_is_never_the_models_labelled_pairs_or_one_of_its_files(stage, run):
    version = kmatch.export(run, "model")
    for model in (run, "model"):
        assert_refused(stage, model, "pairs.csv", "holds the model's labelled pairs")
        assert_refused(stage, model, run / "data/summary.json", "part of the model")
        assert_refused(stage, model, version / "assets.extra/kmatch.json", "part of the model")


def test_a_read_only_output_is_refused(stage, run):
    Path("kept.csv").touch(0o444)
    assert_refused(stage, run, "kept.csv", "read-only")


@pytest.mark.parametrize(
    "command",
    [
        "predict --model=run --input_file=new.csv --output_file=out/scored.xlsx",
        "rank --model=run --input_file=new.csv --candidates_file=new.csv --output_file=a.csv",
        "dedupe --model=run --input_file=new.csv --output_file=clusters.csv",
        "mine --input_file=new.csv --output_dir=mined",
        "train --run_dir=run",
        "evaluate --run_dir=run",
        "export --run_dir=run",
        "compare --run_dir=run --output_file=table.md",
        "report --run_dir=run",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_folder_that_cannot_be_written_is_found_before_the_work(stage, run, command, monkeypatch):
    def refuse(**_):  # Permissions would not stop a test that runs as root.
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    before = set(Path().rglob("*"))
    with pytest.raises(SystemExit, match=r"cannot be written.*Read-only"):
        stage(*command.split())
    assert set(Path().rglob("*")) == before


def test_report_keeps_a_page_of_the_users_own(stage, run):
    (run / "report.html").write_text("<title>Mine</title>")
    with pytest.raises(SystemExit, match="not written by kmatch"):
        stage("report", run_dir=run)


def test_mine_removes_its_own_stale_split_but_not_a_users(stage, tmp_path):
    rows = (f"Where is parcel {n} now?,Parcel {n} is on van {n * 7}.\n" for n in range(60))
    (tmp_path / "faq.csv").write_text("question,answer\n" + "".join(rows))
    flags = {"input_file": tmp_path / "faq.csv", "output_dir": tmp_path, "overwrite": True}
    stage("mine", **flags, test_fraction=0.2)
    stage("mine", **flags)
    assert not (tmp_path / "test.jsonl").exists()
    (tmp_path / "test.jsonl").write_text('{"mine": true}\n')
    stage("mine", **flags)
    assert (tmp_path / "test.jsonl").read_text() == '{"mine": true}\n'
