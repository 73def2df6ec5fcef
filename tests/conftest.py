"""Settings for every test. Shared fixtures are in `tests/support`, and import no TensorFlow."""

import os
import random
from pathlib import Path

import numpy as np
import pytest

pytest_plugins = [f"tests.support.{name}" for name in ("sharing", "inputs", "runs", "ingesting")]

# The tests already run a process a core.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

SLOW_FOLDERS = [Path(__file__).with_name(name) for name in ("docs", "benchmarks")]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.path.is_relative_to, SLOW_FOLDERS)):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps every test out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KMATCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    """Seeds Python's generator, from which Keras draws the seeds of initializers and dropout.

    `keras.utils.set_random_seed` would also empty TensorFlow's cache of kernels for each test.
    """
    random.seed(0)
    np.random.seed(0)
