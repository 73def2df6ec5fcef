"""This package holds the few operations that `keras.ops` cannot express for both backends.

`on_tensorflow` and `on_jax` define the same names, and this module exports the active backend's.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import keras

from kmatch.errors import UserError

if keras.backend.backend() == "tensorflow":
    from kmatch.backend import on_tensorflow as _chosen
elif keras.backend.backend() == "jax":
    from kmatch.backend import on_jax as _chosen  # type: ignore[no-redef]
else:
    raise UserError(f"KERAS_BACKEND must be tensorflow or jax, not {keras.backend.backend()}.")

ALWAYS_XLA = _chosen.ALWAYS_XLA
Trainer = _chosen.Trainer
allowing_xla = _chosen.allowing_xla
compiled = _chosen.compiled
distributed = _chosen.distributed
fetched = _chosen.fetched
fused = _chosen.fused
gathered = _chosen.gathered
gradients = _chosen.gradients
map_parts = _chosen.map_parts
prefetched = _chosen.prefetched
rows = _chosen.rows
scan = _chosen.scan
slopes = _chosen.slopes
update = _chosen.update
writing = _chosen.writing


def device_name() -> str:
    """Returns "GPU" if the backend sees one, and otherwise "CPU"."""
    return "CPU" if _chosen.gpu_generation() is None else "GPU"


def resolve_precision(precision: str) -> str:
    """Returns a Keras dtype policy. `auto` means bfloat16 if the hardware computes in it."""
    if precision != "auto":
        return precision
    return "mixed_bfloat16" if _has_bfloat16() else "float32"


def _has_bfloat16() -> bool:
    if (generation := _chosen.gpu_generation()) is not None:
        return generation >= 8  # Ampere, generation 8, was the first to have it.
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(cpu.read_text().split())


def device_count() -> int:
    """Returns the number of this machine's GPUs or, if it has none, of its logical CPU devices."""
    return len(_chosen.local_devices())


@contextlib.contextmanager
def within_memory(remedy: str) -> Iterator[None]:
    """Turns the backend's out-of-memory error into a `UserError` that ends with `remedy`."""
    try:
        yield
    except Exception as error:
        if not _chosen.is_out_of_memory(error):
            raise
        raise UserError(f"The {device_name()} ran out of memory. {remedy}") from None
