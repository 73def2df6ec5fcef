"""Checks that this machine can train as the device settings ask."""

import keras

from kmatch import backend
from kmatch.errors import UserError
from kmatch.settings.training import TrainingSettings


def require_devices(settings: TrainingSettings) -> None:
    if settings.devices > (found := backend.device_count()):
        has = f"{found} GPU{'s' * (found > 1)}" if backend.device_name() == "GPU" else "no GPU"
        raise UserError(
            f"`devices={settings.devices}`, but {keras.backend.backend()} finds {has} here. Lower "
            "`devices`, or install the CUDA libraries (see docs/devices.md)."
        )
    uses_xla(settings)


def uses_xla(settings: TrainingSettings) -> bool:
    """Returns whether the step is compiled with XLA, and refuses an `xla` that cannot be had.

    JAX always compiles. TensorFlow follows `xla`, and by default compiles only on a single GPU.
    """
    if backend.ALWAYS_XLA:
        if settings.xla is False:
            raise UserError("JAX always compiles with XLA. Remove `xla=False`.")
        return True
    if settings.xla and settings.devices > 1:
        raise UserError(
            "TensorFlow cannot compile a step for several `devices`. Remove `xla=True`, or set "
            "KERAS_BACKEND=jax."
        )
    is_one_gpu = settings.devices == 1 and backend.device_name() == "GPU"
    return is_one_gpu if settings.xla is None else settings.xla


def memory_remedy(settings: TrainingSettings) -> str:
    """Returns the advice to give if training with these settings runs out of memory."""
    if settings.parts >= settings.batch_size:
        return "Choose a smaller model or a lower `max_length`, with `overwrite=True`."
    return (
        f"Run this again with `accumulation_steps={2 * settings.accumulation_steps}`, which "
        "trains the same model in less. Or lower `batch_size` or `max_length`, with "
        "`overwrite=True`."
    )
