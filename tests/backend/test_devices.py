"""The train stage works with XLA, gradient accumulation, JAX and several devices or workers."""

import json
import shutil
import signal
import time

import numpy as np
import pytest
import tensorflow as tf

from kmatch import backend
from kmatch.matchers import DecAtt
from kmatch.storage import artifacts
from kmatch.storage.artifacts import read_json
from kmatch.storage.run import Run

STEPS = 45


@pytest.fixture(scope="module")
def flags(tiny_flags):
    # Dropout, a critic, a schedule and moving averages, with evaluations at awkward steps.
    longer = {"max_steps": STEPS, "eval_steps": 11, "regularizer_weight": 1, "precision": "float32"}
    return tiny_flags("decatt", "wd") | longer


def scores(run):
    rows = (run / "eval/dev/predictions.jsonl").read_text("utf-8").splitlines()
    return [json.loads(row)["score"] for row in rows]


def losses(run):
    points = read_json(Run(run).history)["points"][1:]
    return [(point["step"], point["train_loss"], point["dev"]["loss"]) for point in points]


@pytest.mark.slow
def test_queued_steps_change_nothing_and_running_out_of_memory_resumes(
    stage, flags, tmp_path, monkeypatch
):
    plain, queued = tmp_path / "plain", tmp_path / "queued"
    stage("train", **flags, run_dir=plain)
    match, calls = DecAtt.match, iter(range(STEPS))

    def needing_a_petabyte_at_step_30(self, batch, training):
        logits, *features = match(self, batch, training)
        if training:
            size = tf.numpy_function(
                lambda: np.int64(2**24 if next(calls) == 29 else 1), [], tf.int64
            )
            logits += 0 * tf.reduce_sum(tf.random.stateless_uniform([size, size], (0, 0)))
        return logits, *features

    flags = flags | {"run_dir": queued, "checkpoint_seconds": 0}
    remedy = "ran out of memory.*--accumulation_steps=2"
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=remedy):
        patch.setattr(DecAtt, "match", needing_a_petabyte_at_step_30)
        stage("train", **flags, steps_per_execution=4)
    shutil.copytree(queued, tmp_path / "remedied")

    assert "Resuming from step 26" in stage("train", **flags, steps_per_execution=7)
    np.testing.assert_allclose(losses(queued), losses(plain), atol=1e-6)
    np.testing.assert_allclose(scores(queued), scores(plain), atol=1e-6)
    remedied = flags | {"run_dir": tmp_path / "remedied", "accumulation_steps": 2}
    assert "Resuming from step 26" in stage("train", **remedied)


@pytest.mark.slow
def test_accumulating_under_xla_trains_the_same_model(stage, flags, tmp_path):
    flags = flags | {"dropout": 0, "max_steps": 6, "critic_steps": 1}
    stage("train", **flags, run_dir=tmp_path / "whole")
    stage("train", **flags, accumulation_steps=3, xla=True, run_dir=tmp_path / "parts")
    np.testing.assert_allclose(scores(tmp_path / "parts"), scores(tmp_path / "whole"), atol=1e-3)


@pytest.mark.slow
def test_two_devices_train_in_bfloat16(start, finish, tiny_flags, tmp_path):
    # With this alignment a layer goes unused, so that `fit` builds the model once more.
    flags = tiny_flags("re2") | {"alignment": "identity", "precision": "mixed_bfloat16"}
    flags |= {"devices": 2, "accumulation_steps": 2, "weight_decay": 0.1, "average_fraction": 1}
    [printed] = finish(start("tensorflow", "stages.train", **flags, run_dir=tmp_path))
    assert "on 2 CPUs in mixed_bfloat16" in printed and len(set(scores(tmp_path))) > 10


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"devices": 99}, "--devices=99, but tensorflow finds"),
        ({"worker_index": 1}, "must be below --workers"),
        ({"workers": 2}, "needs --coordinator=HOST:PORT"),
        ({"workers": 2, "coordinator": "127.0.0.1:99999"}, "needs --coordinator=HOST:PORT"),
        ({"coordinator": "127.0.0.1:1"}, "only to several --workers"),
    ],
)
def test_device_mistakes_name_their_flag(stage, flags, tmp_path, mistake, message):
    with pytest.raises(SystemExit, match=message):
        stage("train", **flags, **mistake, run_dir=tmp_path)


def test_several_workers_need_jax(stage, flags, two_workers, tmp_path):
    with pytest.raises(SystemExit, match="KERAS_BACKEND=jax"):
        stage("train", **flags, **two_workers()[1], run_dir=tmp_path)


@pytest.mark.slow
def test_a_gpu_is_named_and_gets_xla_and_its_precision(stage, flags, tmp_path, monkeypatch):
    """Only the choice is tested: the card is made up, and the steps run on the CPU."""
    monkeypatch.setattr(backend.on_tensorflow, "gpu_generation", lambda: 7)
    printed = stage("train", **flags | {"precision": "auto", "max_steps": 2}, run_dir=tmp_path)
    assert "on the GPU in float32, with XLA" in printed
    monkeypatch.setattr(backend.on_tensorflow, "gpu_generation", lambda: 8)
    assert "on the GPU in mixed_bfloat16" in stage("evaluate", run_dir=tmp_path, precision="auto")


@pytest.fixture(scope="module")
def ingested(stage, flags, tmp_path_factory):
    run = tmp_path_factory.mktemp("ingested")
    stage("ingest", **flags, run_dir=run)
    return run


@pytest.fixture(scope="module")
def on_jax(start, finish, flags, ingested, tmp_path_factory):
    """One device that takes a batch in two parts, which draw the masks that two workers do."""
    run = shutil.copytree(ingested, tmp_path_factory.mktemp("jax") / "run")
    finish(start("jax", "stages.train", **flags, accumulation_steps=2, run_dir=run))
    return run


@pytest.mark.slow
def test_a_run_trained_on_jax_exports_under_tensorflow(stage, on_jax, tmp_path, monkeypatch):
    assert read_json(Run(on_jax).training / "summary.json")["backend"] == "jax"
    stage("export", run_dir=on_jax, export_dir=tmp_path)
    lines = (on_jax / "eval/dev/predictions.jsonl").read_text("utf-8").splitlines()
    texts = {side: [json.loads(line)[side] for line in lines] for side in ("text_a", "text_b")}
    model = tf.saved_model.load(str(tmp_path / "1"))
    served = model.signatures["serving_default"](**{k: tf.constant(v) for k, v in texts.items()})
    np.testing.assert_allclose(served["score"], scores(on_jax), atol=1e-4)
    assert losses(on_jax)[-1][1] < losses(on_jax)[0][1]


@pytest.mark.slow
def test_without_tensorflow_the_stages_that_need_it_say_so(start, finish, flags, on_jax, tmp_path):
    for printed in finish(
        start("jax", "stages.train", **flags, run_dir=tmp_path / "run"),
        start("jax", "stages.export", run_dir=on_jax, export_dir=tmp_path / "export"),
        status=1,
    ):
        assert "Error: This needs TensorFlow" in printed and "Traceback" not in printed


@pytest.mark.slow
def test_two_workers_resume_after_a_kill(
    start, finish, flags, ingested, on_jax, two_workers, tmp_path
):
    run = Run(shutil.copytree(ingested, tmp_path / "run"))
    flags = flags | {"run_dir": run.root, "checkpoint_seconds": 0, "steps_per_execution": 3}

    first, second = (start("jax", "stages.train", **flags, **worker) for worker in two_workers())
    while not run.latest_checkpoint.exists() or (
        artifacts.read_notes(run.latest_checkpoint)["progress"]["step"] < 12
    ):
        assert first.poll() is None, first.stdout.read()
        time.sleep(0.002)
    second.send_signal(signal.SIGKILL)
    assert any("Lost contact with another worker" in line for line in first.stdout)
    first.kill()
    first.wait()

    printed = finish(*(start("jax", "stages.train", **flags, **worker) for worker in two_workers()))
    assert all("on 2 CPUs" in one and "Resuming from step" in one for one in printed)
    np.testing.assert_allclose(losses(run.root), losses(on_jax), atol=1e-4)
    np.testing.assert_allclose(scores(run.root), scores(on_jax), atol=1e-4)
    assert len(list(run.tensorboard.iterdir())) == 2  # The first worker's, from each start.


@pytest.mark.slow
@pytest.mark.parametrize("difference", ["seed", "run_dir"])
def test_workers_that_differ_stop_and_the_second_writes_nothing(
    start, finish, flags, ingested, two_workers, tmp_path, difference
):
    flags = flags | {"run_dir": shutil.copytree(ingested, tmp_path / "run")}
    other = flags | {difference: {"seed": 1, "run_dir": tmp_path / "other"}[difference]}
    both = zip((flags, other), two_workers(), strict=True)
    processes = [start("jax", "stages.train", **own, **worker) for own, worker in both]
    for printed in finish(*processes, status=1):
        assert f"the same {'flags' if difference == 'seed' else '--run_dir'}" in printed
    assert not (tmp_path / "other").exists()
    if difference == "seed":  # Found before the first worker has changed the folder.
        assert not Run(flags["run_dir"]).training.exists()


@pytest.mark.slow
@pytest.mark.parametrize("matcher", ["bert", "ri_match"])
def test_a_symmetric_student_learns_the_same_from_lists_in_compiled_parts(
    matcher, stage, tiny_flags, trained, tmp_path
):
    learning = {"teacher": trained(), "loss": "listwise", "symmetric": True, "learning_rate": 0.01}
    flags = tiny_flags(matcher) | learning | {"dropout": 0, "max_steps": 2, "precision": "float32"}
    flags |= {"signals": "word"} if matcher == "ri_match" else {}  # An LSTM is slow to compile.
    stage("train", **flags, run_dir=tmp_path / "whole")
    stage("train", **flags, accumulation_steps=2, xla=True, run_dir=tmp_path / "parts")
    # A ranking loss leaves the scores' offset to Adam's rounding errors.
    whole, parts = (np.diff(scores(tmp_path / name)) for name in ("whole", "parts"))
    np.testing.assert_allclose(parts, whole, atol=2e-3)


@pytest.mark.parametrize("mistake", ["devices", "xla", "backend"])
def test_a_refused_overwrite_keeps_the_old_run(
    stage, flags, trained, two_workers, tmp_path, monkeypatch, mistake
):
    run = Run(shutil.copytree(trained(), tmp_path / "run"))
    monkeypatch.setattr(backend, "device_count", lambda: 2)
    wrong = {
        "devices": {"devices": 3},
        "xla": {"devices": 2, "xla": True},
        "backend": two_workers()[0],
    }
    with pytest.raises(SystemExit, match=r"--devices|KERAS_BACKEND"):
        stage("train", **flags, **wrong[mistake], overwrite=True, run_dir=run.root)
    assert run.is_finished and run.settings["matcher"] == "re2"
