"""Configs, flags and defaults combine into a run's settings, and shipped configs are valid."""

import json
from pathlib import Path

import pytest

from kmatch.settings.run import Settings
from stages import train
from stages.cli.command_line import parse

CONFIGS = Path(__file__).parents[2] / "configs"
RECIPES = {CONFIGS / f"{name}.flags" for name in ("best", "best_entailment", "balanced", "fast")}
MODEL_CONFIGS = sorted(set(CONFIGS.rglob("*.flags")) - set(CONFIGS.glob("sweeps/*")) - RECIPES)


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
