"""A mistaken flag gets a one-line error before TensorFlow is imported."""

import subprocess
import sys

import pytest

WITHOUT_TENSORFLOW = (
    "import runpy, sys; sys.modules.update(tensorflow=None, keras=None); "
    "runpy.run_module('stages', run_name='__main__')"
)


def run_without_tensorflow(command, folder):
    argv = [sys.executable, "-c", WITHOUT_TENSORFLOW, *command.split()]
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --learning_rat=1", "Did you mean --learning_rate?"),
        ("train --epochs=two", "--epochs=two"),
        ("train --batch_size=0", "--batch_size must be at least 1"),
        ("train --learning_rate=nan", "must be a finite number"),
        ("train --matcher=re3", "one of re2, decatt"),
        ("train --flagfile=re2_wb", "Did you mean re2_wd?"),
        ("train --flagfile=re2_mmd --critic_clip=1", "does not apply to --regularizer=mmd"),
        ("train --flagfile=bert --embeddings=random", "does not apply to --matcher=bert"),
        ("train --train_file=a.csv b.csv", "Unexpected argument 'b.csv'"),
        ("train --train_file=absent.csv", "matches no file"),
        ("train --dataset=sick", "--data_dir"),
        ("train --metric=accuracy", "is not for ranking"),
        ("train --embeddings=glove.txt", "glove.txt does not exist"),
        ("ingest --task=classification --train_unanswerable", "only to ranking"),
        ("evaluate", "--run_dir is required"),
        ("evaluate --run_dir=absent", "absent does not exist"),
        ("export --run_dir=.", "holds no trained model"),
        ("tarin", "no stage 'tarin'"),
    ],
)
def test_a_mistake_gets_one_line_before_tensorflow_is_imported(command, message, tmp_path):
    result = run_without_tensorflow(command, tmp_path)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("ingest", "--train_file"),
        ("train", "--critic_clip"),
        ("evaluate", "--split"),
        ("export", "--force"),
    ],
)
def test_help_needs_no_tensorflow(name, flag, tmp_path):
    result = run_without_tensorflow(f"{name} --help", tmp_path)
    assert result.returncode == 0
    assert flag in result.stdout
