"""This module implements `kmatch.backend` for TensorFlow.

With several devices, each one runs the whole training step under `MirroredStrategy`.
"""

import contextlib
import errno
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from keras.tree import flatten, map_structure, pack_sequence_as

ALWAYS_XLA = False
_WEIGHTS_WORTH_COMPILING = 5_000_000
_is_xla_allowed = True

# Otherwise a GPU keeps only 10 bits of each float32 factor, and its scores differ from a server's.
tf.config.experimental.enable_tensor_float_32_execution(False)


class Trainer(keras.Model):
    """Makes `fit` run a subclass's `learn_from` and `measure`, which update variables in place."""

    def train_step(self, data: Any) -> dict[str, Any]:
        return self.learn_from(data)

    def test_step(self, data: Any) -> dict[str, Any]:
        return self.measure(data)


def gradients(
    objective: Callable[[], tuple[Any, Any]],
    variables: Sequence[keras.Variable],
    state: Sequence[keras.Variable] = (),
) -> tuple[list[Any], Any]:
    """Runs `objective`, which returns a loss and extras. Returns its gradients and the extras.

    The gradients are with respect to `variables`. `state` lists the other variables that the
    objective reads or updates, and only JAX needs it.
    """
    replica = tf.distribute.get_replica_context()
    is_shared = replica.num_replicas_in_sync > 1
    with tf.GradientTape() as tape:
        loss, extras = objective()
        if is_shared:  # Each device has the whole batch's loss, which must count once.
            is_first = tf.cast(tf.equal(replica.replica_id_in_sync_group, 0), loss.dtype)
            loss *= is_first
    found = zip(tape.gradient(loss, variables), variables, strict=True)
    # An embedding's sparse gradient can repeat rows, which would falsify the norm for clipping.
    dense = [tf.zeros(v.shape) if g is None else tf.convert_to_tensor(g) for g, v in found]
    if is_shared:
        # Keras clips on each device and then sums, so one device hands it the whole sum.
        dense = [is_first * each for each in replica.all_reduce("SUM", dense)]
    return dense, extras


def slopes(function: Callable[..., Any], *inputs: Any) -> Sequence[Any]:
    """Returns the gradients of the scalar `function(*inputs)` on its inputs, as constants."""
    constants = list(map(tf.stop_gradient, inputs))
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(constants)
        value = function(*constants)
    return list(map(tf.stop_gradient, tape.gradient(value, constants, None, "zero")))


@contextlib.contextmanager
def allowing_xla(is_allowed: bool) -> Iterator[None]:
    """Sets whether `update` and `fused` may compile with XLA, for the length of a `with` block."""
    global _is_xla_allowed
    before, _is_xla_allowed = _is_xla_allowed, is_allowed
    try:
        yield
    finally:
        _is_xla_allowed = before


def update(optimizer: Any, gradients: list[Any], variables: Sequence[keras.Variable]) -> None:
    """Applies the gradients. For a large model, XLA fuses the optimizer's passes into one."""

    def apply(gradients: list[Any]) -> None:
        optimizer.apply(gradients, variables)

    is_large = sum(math.prod(each.shape) for each in variables) >= _WEIGHTS_WORTH_COMPILING
    can_compile = not (tf.executing_eagerly() or tf.distribute.has_strategy())
    if is_large and can_compile and _is_xla_allowed:
        apply = tf.function(apply, jit_compile=True, autograph=False)
    apply(gradients)


def fused(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Returns an element-wise `function` that runs as one XLA kernel, as does its gradient.

    Use it only in training, since TF Serving has no XLA.
    """
    forward = tf.function(function, jit_compile=True, autograph=False, reduce_retracing=True)

    @tf.function(jit_compile=True, autograph=False, reduce_retracing=True)
    def backward(inputs: Any, upstream: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = function(inputs)
        return tape.gradient(outputs, inputs, upstream)

    # TensorFlow never frees a graph that has a custom gradient. In a function of its own, it does
    # not keep the model's graph, and with it all the weights, in memory.
    with_gradient = tf.custom_gradient(lambda x: (forward(x), lambda up: backward(x, up)))
    compiled = tf.function(with_gradient, autograph=False, reduce_retracing=True)
    return lambda inputs: compiled(inputs) if _is_xla_allowed else function(inputs)


def fetched(scalars: Any) -> Any:
    """Waits for a nested structure of scalar tensors, and returns it with Python floats."""
    return map_structure(float, scalars)


def rows(values: Any, indices: Any) -> Any:
    """Returns the rows of `values` at `indices`.

    A negative index marks padding. Its row is arbitrary, so the caller must mask it.
    """
    return keras.ops.take(values, indices, axis=0)


def scan(advance: Callable[[Any, Any], Any], start: Any, inputs: Any) -> Any:
    """Runs `carry = advance(carry, row)` over the rows of `inputs`, and stacks every carry.

    This stands in for `ops.scan`, whose gradient XLA cannot compile.
    """
    return tf.scan(advance, inputs, start, parallel_iterations=4)


def map_parts(function: Callable[..., Any], weights: Sequence[Any], parts: Any) -> Any:
    """Calls `function(weights, number, part)` on each of this device's shards, and stacks results.

    The first axis of `parts` lists the shards of a batch, and `number` counts them across all
    devices. Only one shard's activations are in memory at a time, because the backward pass
    computes each shard again. Gradients flow only to `weights`.
    """
    count = flatten(parts)[0].shape[0]
    first = count * tf.distribute.get_replica_context().replica_id_in_sync_group

    def run(weights: Sequence[Any], index: Any) -> Any:
        return function(weights, first + index, map_structure(lambda x: x[index], parts))

    if count == 1:
        return map_structure(lambda x: x[None], run(weights, 0))

    @tf.custom_gradient
    def run_all(*weights: Any) -> Any:
        def backward(*upstream: Any) -> list[Any]:
            def add_part(index: Any, totals: list[Any]) -> Any:
                with tf.GradientTape(watch_accessed_variables=False) as tape:
                    tape.watch(weights)
                    outputs = tf.nest.flatten(run(weights, index))
                own = tape.gradient(outputs, weights, [each[index] for each in upstream], "zero")
                return index + 1, list(map(tf.add, totals, own))

            return _in_turn(count, add_part, 0, list(map(tf.zeros_like, weights)))

        def place_part(index: Any, stacks: Any) -> Any:
            def place(stack: Any, output: Any) -> Any:
                return tf.tensor_scatter_nd_update(stack, [[index]], output[None])

            return index + 1, tf.nest.map_structure(place, stacks, run(weights, index))

        stacks = tf.nest.map_structure(lambda x: tf.stack([x] * count), run(weights, 0))
        return _in_turn(count, place_part, 1, stacks), backward

    return run_all(*weights)


def _in_turn(count: int, body: Callable[[Any, Any], Any], start: int, carry: Any) -> Any:
    """Runs `body` for each index from `start` up to `count`, strictly one after another."""
    loop = {"parallel_iterations": 1, "maximum_iterations": count}
    return tf.while_loop(lambda index, _: index < count, body, (start, carry), **loop)[1]


def gathered(stacks: Any) -> Any:
    """Joins every device's `[shards, pairs, ...]` arrays into the whole batch's `[pairs, ...]`."""
    joined = map_structure(lambda x: tf.concat(tf.unstack(x), axis=0), stacks)
    replica = tf.distribute.get_replica_context()
    return replica.all_gather(joined, axis=0) if replica.num_replicas_in_sync > 1 else joined


def prefetched(batch_at: Callable[[int], Any], steps: range, in_parts: bool = False) -> Any:
    """Returns a dataset for `fit` of `batch_at(step)` for each step, prepared in the background.

    Its shapes are left open, so one trace serves batches of every size. If `in_parts`, the first
    axis of every array lists the batch's shards, which are divided among the devices.
    """
    example = batch_at(steps[0])
    specs = flatten(_any_size(example))

    def load(step: tf.Tensor) -> Any:
        dtypes = [spec.dtype for spec in specs]
        arrays = tf.numpy_function(lambda n: flatten(batch_at(int(n))), [step], dtypes)
        shaped = map(tf.ensure_shape, arrays, [spec.shape for spec in specs])
        return pack_sequence_as(example, list(shaped))

    def batches() -> tf.data.Dataset:
        unconverted = tf.autograph.experimental.do_not_convert(load)
        return tf.data.Dataset.range(steps.start, steps.stop).map(unconverted).prefetch(2)

    if not in_parts:
        return batches()
    strategy = tf.distribute.get_strategy()
    each = len(flatten(example)[0]) // strategy.num_replicas_in_sync
    return strategy.distribute_datasets_from_function(
        lambda _: batches().unbatch().batch(each, drop_remainder=True)
    )


def compiled(
    function: Callable[[Any], Any], example: Any, variables: Sequence[keras.Variable] = ()
) -> Callable[[Any], Any]:
    """Returns `function`, traced once for inputs of any size that are structured like `example`.

    `variables` lists those that it reads and that may change, and only JAX needs it.
    """
    traceable = tf.function(function, input_signature=[_any_size(example)], autograph=False)
    # Called directly, it would count as a retracing for each new model, and TensorFlow would warn.
    traced = functools.cache(traceable.get_concrete_function)
    return lambda inputs: traced()(map_structure(tf.convert_to_tensor, inputs))


def _any_size(example: Any) -> Any:
    return map_structure(lambda array: tf.TensorSpec([None] * array.ndim, array.dtype), example)


def distributed(devices: int) -> contextlib.AbstractContextManager:
    """Returns a scope in which a new model is replicated on that many local devices."""
    return contextlib.nullcontext() if devices == 1 else _strategy(devices).scope()


@functools.cache  # A second strategy would reuse the first's keys for its collective ops, and fail.
def _strategy(devices: int) -> tf.distribute.Strategy:
    return tf.distribute.MirroredStrategy(local_devices()[:devices])


def local_devices() -> list[Any]:
    return tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")


def gpu_generation() -> int | None:
    """Returns the major version of the GPU's compute capability, or None if there is no GPU."""
    if gpus := tf.config.get_visible_devices("GPU"):
        return tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", [0])[0]
    return None


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, tf.errors.ResourceExhaustedError)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns TensorFlow's own errors for a full or read-only disk into an `OSError`."""
    try:
        yield
    except tf.errors.OpError as error:
        cause = error.message.splitlines()[0].rpartition(";")[2].strip()
        code = errno.ENOSPC if isinstance(error, tf.errors.ResourceExhaustedError) else errno.EIO
        raise OSError(code, f"Cannot write to {path}: {cause}") from error
