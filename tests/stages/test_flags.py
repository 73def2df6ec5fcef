"""Mistakes get one line at once, and the shipped configs are well formed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kmatch.settings.run import Settings
from stages import train
from stages.command_line import parse

CONFIGS = Path(__file__).parents[2] / "configs"
RECIPES = {CONFIGS / f"{name}.flags" for name in ("best", "best_entailment", "balanced", "fast")}
MODEL_CONFIGS = sorted(set(CONFIGS.rglob("*.flags")) - set(CONFIGS.glob("sweeps/*")) - RECIPES)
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


def settings_of(*argv):
    arguments = parse(argv, train.GROUPS)
    return Settings.of(arguments.typed, arguments.values)


def test_later_flags_override_a_config_and_its_leftovers_are_dropped(tmp_path):
    config = tmp_path / "mine.flags"
    config.write_text("# Mine.\n--regularizer=wd\n--critic_clip=0.3\n--blocks=3\n--epochs=7\n")
    assert settings_of(f"--flagfile={config}").regularizer.critic_clip == 0.3
    settings = settings_of("--flagfile", str(config), "--matcher=bert", "--regularizer=none")
    assert (settings.name, settings.training.epochs) == ("bert", 7)
    assert settings.training.learning_rate < 1e-3  # A transformer's default, not RE2's.
    assert settings_of(f"--flagfile={config}", "--epochs=2").training.epochs == 2


@pytest.mark.parametrize("path", MODEL_CONFIGS, ids=lambda path: path.stem)
def test_a_shipped_config_is_flat_names_no_data_and_fits_its_model(path):
    assert "\n--flagfile" not in "\n" + path.read_text()
    values = parse([f"--flagfile={path}"], train.GROUPS).values
    settings = Settings.of(values)
    assert settings.data == type(settings.data)()
    assert path.stem.startswith(settings.matcher.name)
    assert (f"_{settings.regularizer.name}" in path.stem) == (settings.regularizer.name != "none")


@pytest.mark.parametrize(
    ("config", "flags", "rate"),
    [
        ({}, [], 1.5e-4),
        ({"hidden_size": 768}, [], 5e-5),
        ({"architectures": ["BertForSequenceClassification"]}, [], 2e-5),
        ({}, ["--learning_rate=5e-5"], 5e-5),
    ],
)
def test_berts_default_rate_suits_its_backbone(tiny_backbone, tmp_path, config, flags, rate):
    stored = json.loads((tiny_backbone / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(stored | config))
    arguments = parse(["--flagfile=bert", f"--backbone={tmp_path}", *flags], train.GROUPS)
    assert train.plan_from(arguments).settings.training.learning_rate == rate
