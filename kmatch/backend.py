"""The few things that `keras.ops` leaves to the backend."""

import contextlib
import errno
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf


def gradients(
    objective: Callable[[], tuple[Any, Any]], variables: Sequence[keras.Variable]
) -> tuple[list[Any], Any]:
    """Runs `objective`, which returns a loss and extras. Returns its gradients and the extras."""
    with tf.GradientTape() as tape:
        loss, extras = objective()
    # A table's gradient comes as slices, with repeats that would falsify the norm to clip.
    return [tf.convert_to_tensor(each) for each in tape.gradient(loss, variables)], extras


def prefetched(batch_at: Callable[[int], Any], steps: range) -> Any:
    """Input for `fit`, prepared in the background. One trace serves batches of every size."""
    example = batch_at(steps[0])
    specs = keras.tree.flatten(_any_size(example))

    def load(step: tf.Tensor) -> Any:
        dtypes = [spec.dtype for spec in specs]
        arrays = tf.numpy_function(lambda n: keras.tree.flatten(batch_at(int(n))), [step], dtypes)
        shaped = map(tf.ensure_shape, arrays, [spec.shape for spec in specs])
        return keras.tree.pack_sequence_as(example, list(shaped))

    unconverted = tf.autograph.experimental.do_not_convert(load)
    return tf.data.Dataset.range(steps.start, steps.stop).map(unconverted).prefetch(2)


def compiled(function: Callable[[Any], Any], example: Any) -> Callable[[Any], Any]:
    """`function`, traced once for inputs of every size."""
    return tf.function(function, input_signature=[_any_size(example)], autograph=False)


def _any_size(example: Any) -> Any:
    return keras.tree.map_structure(
        lambda array: tf.TensorSpec([None] * array.ndim, array.dtype), example
    )


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns TensorFlow's own errors for a full or read-only disk into the usual kind."""
    try:
        yield
    except tf.errors.OpError as error:
        cause = error.message.splitlines()[0].rpartition(";")[2].strip()
        code = errno.ENOSPC if isinstance(error, tf.errors.ResourceExhaustedError) else errno.EIO
        raise OSError(code, f"Cannot write to {path}: {cause}") from error


def resolve_precision(precision: str) -> str:
    if precision != "auto":
        return precision
    return "mixed_bfloat16" if _has_bfloat16() else "float32"


def _has_bfloat16() -> bool:
    if gpus := tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        return details.get("compute_capability", (0, 0)) >= (8, 0)
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(cpu.read_text().split())


def device_name() -> str:
    return "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
