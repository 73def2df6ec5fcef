"""A batch gives the same update on either backend, however it is sharded."""

import json

import numpy as np
import pytest

from kmatch.settings.training import DeviceSettings
from tests.backend import scenarios
from tests.backend.scenarios import CLIP_NORM, MATCHERS, RATE, REGULARIZERS, STEPS

pytestmark = pytest.mark.slow

ONE_DEVICE = DeviceSettings()


@pytest.fixture(scope="module")
def run(start, finish, tmp_path_factory):
    """Runs scenarios side by side. Each is a backend, a name, device settings and any cases."""

    def run(*jobs):
        folder = tmp_path_factory.mktemp("results")
        paths = [folder / f"{n}.npz" for n in range(len(jobs))]
        processes = [
            start(backend, scenarios.__name__, path, scenario, json.dumps(settings), *cases)
            for path, (backend, scenario, settings, *cases) in zip(paths, jobs, strict=True)
        ]
        finish(*processes)
        return [dict(np.load(path)) for path in paths]

    return run


@pytest.fixture(scope="module")
def alone():
    return {name: scenarios.movement(ONE_DEVICE, name) for name in REGULARIZERS}


def assert_same_movement(moved, alone, names=REGULARIZERS):
    for name in names:
        np.testing.assert_allclose(moved[name], alone[name], rtol=0, atol=1e-5, err_msg=name)


def test_the_scenario_would_show_a_fault(alone):
    """Every step is clipped, and each regularizer moves the weights far beyond the tolerance."""
    gradient = scenarios.loss_and_gradient(ONE_DEVICE, "decatt")[1:]
    assert np.linalg.norm(gradient) > 2 * CLIP_NORM
    assert 0.1 < np.linalg.norm(alone["none"]) / (STEPS * RATE * CLIP_NORM) <= 1
    for name in ("jsd", "mmd", "wd", "wd_fresh"):
        assert np.abs(alone[name][: len(alone["none"])] - alone["none"]).max() > 1e-3


def test_two_devices_on_tensorflow(run, alone):
    plain, accumulating = run(
        ("tensorflow", "movement", {"devices": 2}),
        ("tensorflow", "movement", {"devices": 2, "accumulation_steps": 2}, "wd_fresh"),
    )
    assert_same_movement(plain, alone)
    assert_same_movement(accumulating, alone, ["wd_fresh"])


def test_two_workers_on_jax(run, alone, two_workers):
    cases = ["mmd", "wd_fresh"]  # Workers run the program that two devices do, tested below.
    for moved in run(*(("jax", "movement", worker, *cases) for worker in two_workers())):
        assert_same_movement(moved, alone, cases)


@pytest.fixture(scope="module")
def on_jax(run):
    """Each matcher's gradient, and the movement on two devices."""
    return run(
        ("jax", "gradients", {}), ("jax", "movement", {"devices": 2, "accumulation_steps": 2})
    )


def test_two_devices_on_jax(on_jax, alone):
    assert_same_movement(on_jax[1], alone)


def assert_same_gradient(actual, expected):
    tolerance = 1e-4 * np.linalg.norm(expected[1:])
    assert abs(actual[0] - expected[0]) < tolerance
    assert np.linalg.norm(actual[1:] - expected[1:]) < tolerance


@pytest.mark.parametrize("name", MATCHERS)
def test_jax_has_tensorflows_loss_and_gradient(on_jax, name):
    assert_same_gradient(on_jax[0][name], scenarios.loss_and_gradient(ONE_DEVICE, name))


@pytest.mark.parametrize("name", ["ri_match", "bert"])
def test_accumulation_goes_through_loops_and_fused_kernels(name):
    in_turns = scenarios.loss_and_gradient(DeviceSettings(accumulation_steps=3), name)
    assert_same_gradient(in_turns, scenarios.loss_and_gradient(ONE_DEVICE, name))
