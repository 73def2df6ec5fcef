"""However a run is stopped, the same command ends where an unbroken run does."""

import json
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.numpy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorflow import make_ndarray

from kmatch.storage import artifacts

pytestmark = pytest.mark.slow

STEPS = 120


@pytest.fixture(scope="module")
def flags(tiny_flags):
    # Dropout, a critic, a schedule, a learned table and several epochs: all state must come back.
    longer = {
        "max_steps": STEPS,
        "eval_steps": 30,
        "train_embeddings": True,
    }
    return tiny_flags("decatt", "wd") | longer | {"regularizer_weight": 1, "patience": 0}


def outcome(run):
    """Dev's scores, and the last loss on dev, which depends on every step even if best does not."""
    events = EventAccumulator(str(run / "tensorboard"), {"tensors": 0}, purge_orphaned_data=False)
    last = max(events.Reload().Tensors("dev/loss"), key=lambda event: event.step)
    assert last.step == STEPS
    rows = (run / "eval/dev/predictions.jsonl").read_text("utf-8").splitlines()
    return [make_ndarray(last.tensor_proto), *(json.loads(row)["score"] for row in rows)]


@pytest.fixture(scope="module")
def unbroken(stage, flags, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    stage("train", **flags, run_dir=run)
    return outcome(run)


def test_only_the_seed_changes_the_result(stage, flags, unbroken, tmp_path):
    stage("train", **flags, run_dir=tmp_path / "same")
    np.testing.assert_allclose(outcome(tmp_path / "same"), unbroken, atol=1e-6)
    stage("train", **flags, seed=1, run_dir=tmp_path / "other")
    assert not np.allclose(outcome(tmp_path / "other"), unbroken, atol=1e-2)


def test_kills_and_an_interrupt_lose_nothing(stage, flags, unbroken, tmp_path):
    words = [f"--{name}={value}" for name, value in (flags | {"run_dir": tmp_path}).items()]
    words.append("--checkpoint_seconds=0")
    latest = tmp_path / "train" / "latest.safetensors"
    moments = [random.Random(n).randrange(5, 25) + 35 * n for n in range(3)]
    for step, how in zip(moments, [signal.SIGKILL] * 2 + [signal.SIGINT], strict=True):
        process = subprocess.Popen(
            [sys.executable, "-m", "stages.train", *words],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            # A job started in the background inherits an ignored Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        while not latest.exists() or artifacts.read_notes(latest)["progress"]["step"] < step:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        process.send_signal(how)
        errors = process.communicate(timeout=60)[1].decode()
    assert (process.returncode, errors.count("\n")) == (130, 1), errors

    assert "Resuming from step" in stage("train", **flags, run_dir=tmp_path)
    np.testing.assert_allclose(outcome(tmp_path), unbroken, atol=1e-6)
    assert not list(tmp_path.rglob(".draft-*"))


def test_a_full_disk_loses_nothing(stage, flags, unbroken, tmp_path, monkeypatch):
    save_file, writes = safetensors.numpy.save_file, iter(range(1000))

    def until_full(arrays, path, metadata):
        if next(writes) < 20:
            return save_file(arrays, path, metadata)
        path.write_bytes(b"half a file")
        raise safetensors.SafetensorError("I/O error: No space left on device (os error 28)")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="Free some space"):
        patch.setattr(safetensors.numpy, "save_file", until_full)
        stage("train", **flags, checkpoint_seconds=0, run_dir=tmp_path)

    assert "Resuming from step" in stage("train", **flags, run_dir=tmp_path)
    np.testing.assert_allclose(outcome(tmp_path), unbroken, atol=1e-6)
