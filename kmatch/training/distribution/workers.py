"""Keeps the processes of a run on several machines in step. One worker needs no JAX."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kmatch.errors import UserError
from kmatch.settings.training import DeviceSettings
from kmatch.storage import artifacts

_FAILED = -1
_PARTING_SECONDS = 30


@contextlib.contextmanager
def joined(settings: DeviceSettings) -> Iterator[None]:
    """Connects the workers, and waits for all on entering and leaving. Call it before using JAX."""
    if settings.workers == 1:
        yield
        return
    import keras

    if keras.backend.backend() != "jax":
        raise UserError("Several `workers` need JAX. Set KERAS_BACKEND=jax on each.")
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(
        settings.coordinator,
        settings.workers,
        settings.worker_index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=settings.coordinator,  # The default is every interface.
        shutdown_timeout_seconds=_PARTING_SECONDS,
    )
    try:
        yield
        _from_each(0)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not any(library in str(error).lower() for library in ("gloo", "nccl")):
            raise
        raise UserError(
            "Lost contact with another worker. Start them all again, and training resumes."
        ) from None
    jax.distributed.shutdown()


def require_same(settings: DeviceSettings, value: Any, what: str) -> None:
    """Stops every worker, unless all have the same JSON-like `value`."""
    if settings.workers > 1 and len(set(_from_each(int(artifacts.fingerprint(value)[:7], 16)))) > 1:
        raise UserError(f"The workers differ. Give them all the same {what}.")


def on_first(settings: DeviceSettings, work: Callable[[], int | None]) -> int:
    """Runs `work` on worker 0 alone. Every worker returns its number, or stops if it fails."""
    if settings.workers == 1:
        return work() or 0
    try:
        result = (work() or 0) if settings.worker_index == 0 else 0
    except (UserError, OSError):
        _from_each(_FAILED)
        raise
    if (result := _from_each(result)[0]) == _FAILED:
        raise UserError("Worker 0 has stopped, and its message says why.")
    return result


def _from_each(number: int) -> list[int]:
    """Sends `number` to all workers, and returns the one that each of them sent."""
    from jax.experimental import multihost_utils

    return multihost_utils.process_allgather(np.int32(number)).tolist()
