"""These fixtures start processes, because a backend and its devices are fixed at import."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

JAX_PYTHON = os.environ.get("KMATCH_JAX_PYTHON")


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    """`start("jax", "stages.train", max_steps=2)` returns the running process."""
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")} | {
        # Most of a tiny run's time goes to compiling what an earlier process has compiled.
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("compiled")),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    started = []

    def start(backend, module, *words, **flags):
        if backend == "jax" and not JAX_PYTHON:
            pytest.skip("Set KMATCH_JAX_PYTHON to a Python with JAX and no TensorFlow.")
        python = JAX_PYTHON if backend == "jax" else sys.executable
        flags = [f"--{name}={value}" for name, value in flags.items()]
        process = subprocess.Popen(
            [python, "-m", "tests.backend.launch", module, *map(str, words), *flags],
            cwd=Path(__file__).parents[2],
            env=environment | {"KERAS_BACKEND": backend},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def finish():
    """Waits for processes, and returns what each printed."""

    def finish(*processes, status=0):
        printed = [process.communicate(timeout=900)[0] for process in processes]
        assert all(process.returncode == status for process in processes), "\n".join(printed)
        return printed

    return finish


@pytest.fixture(scope="session")
def two_workers():
    """Gives each worker's settings, with a port that is free."""

    def settings():
        with socket.create_server(("127.0.0.1", 0)) as server:
            coordinator = f"127.0.0.1:{server.getsockname()[1]}"
        return [{"workers": 2, "worker_index": n, "coordinator": coordinator} for n in (0, 1)]

    return settings
