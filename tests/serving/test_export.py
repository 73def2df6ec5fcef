"""An export is complete, leaks nothing private and replaces a version only after its checks."""

import concurrent.futures
import html
import json
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from google.protobuf import text_format
from markdown_it import MarkdownIt
from tensorflow_serving.config import model_server_config_pb2

import kmatch
from kmatch.inference.model import Model
from kmatch.inference.sources import RunSource
from kmatch.serving import checks
from kmatch.storage import artifacts, exports
from kmatch.storage.run import Run
from tests.support.refusals import refused
from tests.support.text_ops import unserved_ops


@pytest.fixture
def folder(exported, tmp_path):
    """An export folder of the test's own, with the tiny ranker as version 1."""
    return shutil.copytree(exported().parent, tmp_path / "faq")


@pytest.fixture(scope="module")
def checkpoint(trained):
    return RunSource(trained()).build("float32")[0]


@pytest.fixture(scope="module")
def loaded(exported):
    return kmatch.load(exported())


@pytest.fixture
def check_of(trained, loaded, checkpoint):
    """Gives the checks on an export of the tiny ranker whose scores pass through `distort`."""

    def check(distort=lambda scores: scores, **metadata):
        model = Model(loaded.source, loaded.metadata | metadata, loaded.runtime)
        model.outputs = lambda pairs: {"score": distort(Model.outputs(model, pairs)["score"])}
        return checks.DevCheck(Run(trained()), checkpoint, model)

    return check


@pytest.fixture
def worst(trained, evaluated):
    """Puts each query's one right answer last of five."""
    return lambda _: -np.array([record["label"] for record in evaluated(trained())[1]])


def contents(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".lock")


def test_the_model_config_parses_and_names_the_folder(exported):
    text = (exported().parent / exports.MODEL_CONFIG).read_text()
    [config] = text_format.Parse(
        text, model_server_config_pb2.ModelServerConfig()
    ).model_config_list.config
    assert (config.name, config.base_path) == ("faq", "/models/faq")


def test_the_threshold_and_classes_travel_with_the_export(exported, trained, evaluated):
    metadata = json.loads((exported(task="binary") / exports.METADATA).read_text())
    assert (metadata["task"], metadata["classes"]) == ("classification", ["no", "yes"])
    for record in evaluated(trained(task="binary"))[1]:
        assert (record["score"] >= metadata["threshold"]) == (record["predicted_label"] == "yes")


@pytest.mark.slow
def test_holds_the_matchers_weights_once_and_no_local_path(sentencepiece_run, sentencepiece_export):
    version, scratch = sentencepiece_export, sentencepiece_run.parents[1]
    weights = safetensors.numpy.load_file(Run(sentencepiece_run).best_checkpoint).values()
    stored = tf.train.list_variables(str(version / "variables/variables"))
    assert sorted(shape for _, shape in stored if shape) == sorted(list(w.shape) for w in weights)
    constants = (version / exports.GRAPH).read_bytes()
    assert not any(weight.tobytes() in constants for weight in weights if weight.ndim == 2)

    card = (version / exports.MODEL_CARD).read_text()
    for fact in ("--backbone=private-backbone", "`ranking.csv`", "dev: map", "test: map"):
        assert fact in card
    for path in filter(Path.is_file, version.parent.rglob("*")):
        for local in (scratch, Path(kmatch.__file__).parent, Path(tf.__file__).parent):
            assert bytes(local) not in path.read_bytes(), path


@pytest.mark.slow
def test_words_of_the_training_texts_are_not_spelled_out(words_run, words_export):
    assert b"secret" in (words_run / "tokens/vocabulary.json").read_bytes()
    for path in filter(Path.is_file, words_export.rglob("*")):
        assert b"secret" not in path.read_bytes(), path
    assert unserved_ops(words_export) == set()


@pytest.mark.slow
def test_the_model_card_shows_users_markup_as_text(words_export):
    card = (words_export / exports.MODEL_CARD).read_text()
    page = MarkdownIt().render(card)
    tags = {"h1", "h2", "p", "ul", "li", "pre", "code"}
    assert set(re.findall(r"<(\w+)", page)) == tags
    assert page.count("<h1>") == 1
    for text in ("<img src=x onerror=y()>", "a`<i>x</i>`", "[no](x) # Heading", "<b>pairs`.csv"):
        assert text in html.unescape(page)
    assert "tensorflow/serving:2.20.0" in card


@pytest.mark.slow
def test_export_runs_on_the_first_cpu_whatever_device_the_caller_uses(trained, tmp_path):
    """A second logical CPU stands in for a GPU, and TensorFlow logs where each op runs."""
    script = f"""
import tensorflow as tf, kmatch
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tf.debugging.set_log_device_placement(True)
with tf.device("/CPU:1"):
    kmatch.export({str(trained())!r}, {str(tmp_path)!r})
"""
    command, environment = (
        [sys.executable, "-c", script],
        os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0"},
    )
    log = subprocess.run(
        command, env=environment, check=True, capture_output=True, text=True
    ).stderr
    assert set(re.findall(r"MatMul.*device:(\w+:\d)", log)) == {"CPU:0"}


@pytest.mark.slow
def test_a_new_version_follows_the_highest_and_keeps_edited_configs(stage, trained, folder):
    (folder / "1").rename(folder / "9")
    (folder / exports.BATCHING_CONFIG).write_text("# Tuned.")
    (folder / ".draft-kmatch-99999999-new-10").mkdir()  # As a killed export leaves it.
    printed = stage("export", run_dir=trained(), export_dir=folder)
    assert f"for {folder / '9'}" in printed
    assert contents(folder) == ["10", "9", exports.BATCHING_CONFIG, exports.MODEL_CONFIG]
    assert (folder / exports.BATCHING_CONFIG).read_text() == "# Tuned."
    assert kmatch.load(folder).path == folder / "10"


@pytest.mark.slow
def test_an_export_waits_for_another_and_takes_the_next_number(trained, folder, monkeypatch):
    waiting = concurrent.futures.Future()
    monkeypatch.setattr(exports.log, "info", waiting.set_result)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with filelock.FileLock(folder / ".lock"):
            second = pool.submit(kmatch.export, trained(), folder, force=True)
            assert "Waiting" in waiting.result(timeout=120)
            shutil.copytree(folder / "1", folder / "2")
        assert second.result() == folder / "3"


@pytest.mark.slow
def test_another_task_is_refused_unless_forced(stage, trained, folder):
    before, flags = contents(folder), {"run_dir": trained("sbert", task="regression")}
    with pytest.raises(SystemExit, match=r"its task, ranking, and this model has regression"):
        stage("export", **flags, export_dir=folder)
    assert contents(folder) == before
    stage("export", "--force", **flags, export_dir=folder)
    assert kmatch.load(folder).task == "regression"


def test_not_even_force_exports_scores_that_differ_from_the_checkpoints(trained, folder, tmp_path):
    run = shutil.copytree(trained(), tmp_path / "run")
    ids = run / "tokens/dev/token_ids_b.values"
    np.fromfile(ids, np.int32)[::-1].tofile(ids)
    with refused("from the checkpoint's"):
        kmatch.export(run, folder, force=True)
    assert exports.newest(folder) == folder / "1"


@pytest.mark.parametrize("distort", [lambda s: s + 1e-3, lambda s: np.r_[s[:-1], np.nan]])
def test_the_self_check_sees_small_and_undefined_differences(check_of, distort):
    with refused("from the checkpoint's"):
        check_of(distort).require_checkpoint_scores()


def test_one_large_score_does_not_widen_the_tolerance_of_the_others(
    check_of, trained, evaluated, monkeypatch
):
    scores = np.linspace(-1, 1, len(evaluated(trained())[1]))
    scores[0] = 900
    monkeypatch.setattr(checks.Scorer, "logits", lambda *_: scores[:, None])
    check_of(lambda _: scores * 1.01, precision="mixed_bfloat16").require_checkpoint_scores()
    with refused("from the checkpoint's"):
        check_of(lambda _: scores + 5, precision="mixed_bfloat16").require_checkpoint_scores()


def test_a_diverged_model_is_refused_though_its_export_agrees(check_of, monkeypatch):
    check = check_of(lambda scores: np.full_like(scores, 1e17))
    monkeypatch.setattr(checks.Scorer, "logits", lambda _, rows: np.full((len(rows), 1), 1e17))
    with refused("training diverged"):
        check.require_checkpoint_scores()


def test_a_worse_model_is_refused_beyond_the_tolerance(check_of, exported, worst):
    worse = check_of(worst)
    gap = check_of().metrics["map"] - worse.metrics["map"]
    worse.require_fit_to_replace(exported(), tolerance=gap + 0.001)
    with refused(r"dev map is 0\.2000, against .* --force"):
        worse.require_fit_to_replace(exported(), tolerance=gap - 0.001)


def test_bfloat16_may_not_move_the_dev_metric(check_of, worst):
    check_of(precision="mixed_bfloat16").require_bfloat16_quality()
    with refused(r"to 0\.2000, a change of over 0\.003"):
        check_of(worst, precision="mixed_bfloat16").require_bfloat16_quality()


def test_int8_may_not_lower_the_metric_or_scatter_the_scores(check_of, worst):
    check_of(lambda scores: scores + 0.1 * scores.std(), precision="int8").require_int8_quality(0)
    with refused(r"to 0\.2000, .* --precision=float32"):
        check_of(worst, precision="int8").require_int8_quality(tolerance=0.01)
    with refused("moves scores by"):  # A shift changes no ranking, but would break a cut-off.
        check_of(lambda s: s + s.std(), precision="int8").require_int8_quality(tolerance=1)


@pytest.mark.parametrize(
    ("live", "changes", "term"),
    [
        (("re2", "binary"), {"classes": ["maybe", "yes"]}, "classes"),
        (("re2", "binary"), {"positive_label": "no"}, "positive label"),
        (("sbert", "regression"), {"task": "ranking"}, "(compare|embed) signature"),
    ],
)
def test_what_clients_rely_on_may_not_change(check_of, exported, tmp_path, live, changes, term):
    version = shutil.copytree(exported(*live), tmp_path / "1")
    artifacts.write_json(version / exports.METADATA, exports.read_metadata(version) | changes)
    check = check_of()
    if live[1] == "binary":
        check.export = kmatch.load(exported(*live))
    with refused(f"rely on its {term}"):
        check.require_fit_to_replace(version, tolerance=1)


@pytest.mark.parametrize(
    ("file", "problem"),
    [
        (exports.METADATA, "not exported by kmatch"),
        (exports.GRAPH, "damaged"),
        ("variables/variables.index", "damaged"),
        ("variables/variables.data-00000-of-00001", "damaged"),
    ],
)
def test_a_newest_version_that_cannot_be_judged_stops_the_export(check_of, folder, file, problem):
    (folder / "1" / file).unlink()
    with refused(f"{problem}.*--force"):
        check_of().require_fit_to_replace(folder / "1", tolerance=1)


def test_the_export_folder_cannot_be_a_version_a_run_or_a_file(stage, trained, folder):
    wrong = {"one version": folder / "1", "a run": trained(), "a file": folder / "models.config"}
    for what, path in wrong.items():
        with pytest.raises(SystemExit, match=f"is {what}"):
            stage("export", run_dir=trained(), export_dir=path)


def test_a_path_that_tensorflow_cannot_load_from_is_refused(trained, tmp_path):
    with refused("wildcard"):
        kmatch.export(trained(), tmp_path / "models[v2]")


@pytest.mark.slow
def test_a_failed_write_gets_one_line_and_leaves_no_version(trained, tmp_path):
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "stages.export",
            f"--run_dir={trained()}",
            f"--export_dir={tmp_path}",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
        capture_output=True,
        text=True,
    )
    [line] = result.stderr.splitlines()
    assert "Cannot write to" in line
    assert [path.name for path in tmp_path.iterdir() if path.name != ".lock"] == []
