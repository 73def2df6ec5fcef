"""Settings for every test. Shared fixtures are in `tests/support`, and import no TensorFlow."""

import gc
import os
import random
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest

import kmatch  # noqa: F401  It chooses TensorFlow's kernels, so it comes before TensorFlow.

pytest_plugins = [
    f"tests.support.{name}"
    for name in ("sharing", "inputs", "runs", "ingesting", "searching", "word_model")
]

# The tests already run a process a core.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
# Tiny models spend their time in XLA's compiler, and gain nothing from optimized machine code.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")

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


@pytest.fixture(scope="session", autouse=True)
def no_hub_for_quick_tests(request, tmp_path_factory):
    """Hides Hugging Face's hub and cache, so that a quick test cannot rely on them."""
    with pytest.MonkeyPatch.context() as patch:
        if not any(item.get_closest_marker("slow") for item in request.session.items):
            empty = str(tmp_path_factory.mktemp("hub"))
            for name, value in {"HF_HUB_CACHE": empty, "HF_HUB_OFFLINE": True}.items():
                patch.setattr(huggingface_hub.constants, name, value)
                patch.setenv(name, str(value))
        yield


@pytest.fixture(scope="module", autouse=True)
def short_garbage_collections():
    """Exempts what outlives a module from collection, which would walk millions of objects."""
    gc.freeze()
    yield
    gc.collect()


@pytest.fixture(autouse=True)
def seeded():
    """Seeds Python's generator, from which Keras draws the seeds of initializers and dropout.

    `keras.utils.set_random_seed` would also empty TensorFlow's cache of kernels for each test.
    """
    random.seed(0)
    np.random.seed(0)
