"""A sweep reuses a finished run, survives a killed one and then trains only what is missing."""

import json
import os
import sys
import types

import numpy as np
import pytest
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import hparams_plugin
from werkzeug.test import Client

from kmatch.experiments import processes
from stages import sweep as sweep_stage

MODEL = {"matcher": "decatt", "embeddings": "random", "hidden_dim": 8, "max_steps": 4}
CELLS = [f"{n},embeddings=random,hidden_dim=8,max_steps=4" for n in ("decatt", "decatt_wd")]
KILLED = [sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"]


def dev_map(run):
    return json.loads((run / "eval/dev/metrics.json").read_text())["map"]


@pytest.fixture(scope="module")
def swept(stage, pair_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    data = {"train_file": pair_files["ranking"], "dev_fraction": 0.25}
    flags = {**MODEL, **data, "vary": "regularizer=none,wd", "seeds": "0,1", "sweep_dir": folder}
    found, killed = (folder / cell / "seed-0" for cell in CELLS)
    stage("train", **MODEL, **data, run_dir=found)
    trained_at = (found / "train/summary.json").stat().st_mtime_ns

    real = sweep_stage._stage_command
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(
            sweep_stage,
            "_stage_command",
            lambda name, values: KILLED if values["run_dir"] == killed else real(name, values),
        )
        stage("sweep", **flags, jobs=2)
    first = types.SimpleNamespace(
        error=str(stop.value),
        failure=(killed / "failure.txt").read_text(),
        finished={path.parents[2] for path in folder.glob("*/*/eval/dev/metrics.json")},
    )
    return types.SimpleNamespace(
        folder=folder,
        flags=flags,
        found=found,
        trained_at=trained_at,
        killed=killed,
        first=first,
        printed=stage("sweep", **flags),
    )


@pytest.mark.slow
def test_a_killed_run_is_recorded_and_the_rest_go_on(swept):
    assert "1 of 4 runs failed" in swept.first.error
    assert "signal 9" in swept.first.failure
    assert swept.first.finished == set(swept.folder.glob("*/seed-*")) - {swept.killed}


@pytest.mark.slow
def test_the_same_command_trains_only_what_is_missing(swept):
    assert "4 runs, 1 of them to train" in swept.printed
    assert not (swept.killed / "failure.txt").exists()
    assert (swept.found / "train/summary.json").stat().st_mtime_ns == swept.trained_at
    settings = json.loads((swept.folder / CELLS[1] / "seed-1/train/manifest.json").read_text())
    assert (MODEL | {"seed": 1, "regularizer": "wd"}).items() <= settings["settings"].items()


@pytest.mark.slow
@pytest.mark.parametrize("file", ["data/dev/labels.npy", "tokens/train/token_ids_a.values"])
def test_its_runs_share_one_copy_of_the_data(swept, file):
    assert len({(run / file).stat().st_ino for run in swept.folder.glob("*/seed-1")}) == 1
    assert (swept.killed / file).stat().st_nlink == 4
    assert (swept.killed / file).read_bytes() == (swept.found / file).read_bytes()


@pytest.mark.slow
def test_it_prints_the_flags_of_the_best_mean_on_dev(swept):
    means = [np.mean([dev_map(run) for run in (swept.folder / cell).iterdir()]) for cell in CELLS]
    assert all(f"{mean:.4f}" in swept.printed for mean in means)
    regularizer = ["none", "wd"][np.argmax(means)]
    assert f"Best on dev: --matcher=decatt --regularizer={regularizer} --embed" in swept.printed


@pytest.mark.slow
def test_tensorboards_hparams_has_each_run_with_its_best_checkpoints_metrics(swept):
    events = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(swept.folder))
    events.Reload()
    provider = data_provider.MultiplexerDataProvider(events, str(swept.folder))
    plugin = hparams_plugin.HParamsPlugin(base_plugin.TBContext(data_provider=provider))
    query = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 100}
    groups = Client(plugin.get_plugin_apps()["/session_groups"]).post(json=query).json
    shown = {
        (group["hparams"]["regularizer"], group["hparams"]["seed"]): metric["value"]
        for group in groups["sessionGroups"]
        for metric in group["metricValues"]
        if metric["name"] == {"group": "best", "tag": "dev/map"}
    }
    assert shown == {
        (regularizer, seed): pytest.approx(dev_map(swept.folder / cell / f"seed-{seed}"))
        for regularizer, cell in zip(["none", "wd"], CELLS, strict=True)
        for seed in (0, 1)
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"dev_fraction": 0.5}, "holds other data"),
        ({"vary": "metric=mrr,accuracy"}, "--metric=accuracy is not for ranking"),
    ],
)
def test_what_does_not_suit_the_data_is_refused_before_any_run(stage, swept, flags, message):
    with pytest.raises(SystemExit, match=message):
        stage("sweep", **swept.flags | flags)
    assert len(list(swept.folder.glob("*/seed-*"))) == 4


def test_a_run_that_is_not_what_its_name_says_is_refused(stage, made_up_run, pair_files, tmp_path):
    made_up_run(tmp_path / "re2/seed-0")
    with pytest.raises(SystemExit, match="was trained with another --embeddings"):
        stage("sweep", train_file=pair_files["ranking"], dev_fraction=0.25, sweep_dir=tmp_path)


def test_jobs_divide_the_cores_and_none_outlives_the_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(processes.joblib, "cpu_count", lambda: 7)
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS", raising=False)
    slow, quick = tmp_path / "slow", tmp_path / "quick"
    wait = f"until [ -s '{slow}' ]; do sleep 0.05; done"
    commands = [
        (["sh", "-c", f"{wait}; echo $TF_NUM_INTRAOP_THREADS; exit 1"], quick),
        (["sh", "-c", "echo $$; exec sleep 60"], slow),
    ]
    ends = processes.run_commands(commands, jobs=2)
    assert next(ends) == (quick, "3")
    ends.close()
    with pytest.raises(ProcessLookupError):
        os.kill(int(slow.read_text()), 0)
