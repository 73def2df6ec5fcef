"""This module implements `kmatch.backend` for JAX. `on_tensorflow` documents each function.

One compiled program spans every device of every worker.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import keras
from jax.sharding import NamedSharding, PartitionSpec
from keras.tree import flatten, map_structure

ALWAYS_XLA = True

# Otherwise a GPU keeps only 10 bits of each float32 factor, and its scores differ from a server's.
jax.config.update("jax_default_matmul_precision", "highest")


class Trainer(keras.Model):
    """Runs `learn_from` and `measure` as pure functions of the variables, as JAX requires."""

    def train_step(self, state: Any, data: Any) -> tuple[dict[str, Any], Any]:
        weights = (self.trainable_variables, self.non_trainable_variables)
        variables = (*weights, self.optimizer.variables, self.metrics_variables)
        return _run_pure(lambda: self.learn_from(data), variables, state)

    def test_step(self, state: Any, data: Any) -> tuple[dict[str, Any], Any]:
        variables = (self.trainable_variables, self.non_trainable_variables, self.metrics_variables)
        return _run_pure(lambda: self.measure(data), variables, state)


def _run_pure(function: Callable[[], Any], variables: Any, values: Any) -> tuple[Any, Any]:
    """Runs `function` as if `variables` held `values`. Returns its result and their new values."""
    with keras.StatelessScope(list(zip(flatten(variables), flatten(values), strict=True))):
        return function(), _values(variables)


def _values(variables: Any) -> Any:
    if isinstance(variables, keras.Variable):
        return variables.value
    return (tuple if isinstance(variables, tuple) else list)(map(_values, variables))


def gradients(
    objective: Callable[[], tuple[Any, Any]],
    variables: Sequence[keras.Variable],
    state: Sequence[keras.Variable] = (),
) -> tuple[list[Any], Any]:
    learned = set(map(id, variables))
    others = [variable for variable in state if id(variable) not in learned]

    def loss_at(values: list[Any]) -> tuple[Any, Any]:
        mapping = (variables, others), (values, _values(others))
        (loss, extras), (_, updated) = _run_pure(objective, *mapping)
        return loss, (extras, updated)

    found, (extras, updated) = jax.grad(loss_at, has_aux=True)(_values(variables))
    for variable, value in zip(others, updated, strict=True):
        variable.assign(value)
    return found, extras


def slopes(function: Callable[..., Any], *inputs: Any) -> Sequence[Any]:
    return jax.lax.stop_gradient(jax.grad(lambda each: function(*each))(inputs))


def update(optimizer: Any, gradients: list[Any], variables: Sequence[keras.Variable]) -> None:
    optimizer.apply(gradients, variables)


def allowing_xla(is_allowed: bool) -> contextlib.AbstractContextManager:
    return contextlib.nullcontext()


def fused(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return function


def fetched(scalars: Any) -> Any:
    # This starts all the copies at once, where reading each scalar would wait for its own.
    return map_structure(float, jax.device_get(scalars))


def rows(values: Any, indices: Any) -> Any:
    # If -1 meant the last row, a GPU would add all the padding's gradients to it, one at a time.
    picked = jax.numpy.asarray(values).at[indices]
    return picked.get(mode="fill", fill_value=0, wrap_negative_indices=False)


def scan(advance: Callable[[Any, Any], Any], start: Any, inputs: Any) -> Any:
    return jax.lax.scan(lambda carry, row: (advance(carry, row),) * 2, start, inputs)[1]


def map_parts(function: Callable[..., Any], weights: Sequence[Any], parts: Any) -> Any:
    def on_one_device(weights: Sequence[Any], numbers: Any, parts: Any) -> Any:
        run = functools.partial(function, weights)
        if len(numbers) > 1:
            run = jax.checkpoint(run, prevent_cse=False)
        return jax.lax.map(lambda pair: run(*pair), (numbers, parts))

    run_all = on_one_device
    if distribution := keras.distribution.distribution():
        cut = PartitionSpec(distribution.batch_dim_name)
        run_all = jax.shard_map(
            on_one_device,
            mesh=distribution.device_mesh.backend_mesh,
            in_specs=(PartitionSpec(), cut, cut),
            out_specs=cut,
            check_vma=False,  # Recurrent layers start from constants, which the check refuses.
        )
    return run_all(weights, jax.numpy.arange(len(flatten(parts)[0])), parts)


def gathered(stacks: Any) -> Any:
    if distribution := keras.distribution.distribution():
        everywhere = NamedSharding(distribution.device_mesh.backend_mesh, PartitionSpec())
        stacks = jax.lax.with_sharding_constraint(stacks, everywhere)
    return map_structure(lambda x: x.reshape(-1, *x.shape[2:]), stacks)


def prefetched(batch_at: Callable[[int], Any], steps: range, in_parts: bool = False) -> Any:
    """Returns input for `fit`. JAX runs steps asynchronously, so prefetching needs no thread."""

    class Batches(keras.utils.PyDataset):
        def __len__(self) -> int:
            return len(steps)

        def __getitem__(self, index: int) -> Any:
            return batch_at(steps[index])

    return Batches()


def compiled(
    function: Callable[[Any], Any], example: Any, variables: Sequence[keras.Variable] = ()
) -> Callable[[Any], Any]:
    """Returns `function` compiled once for each input size, to run on one local device."""

    @jax.jit
    def pure(values: list[Any], inputs: Any) -> Any:
        return _run_pure(lambda: function(inputs), variables, values)[0]

    return lambda inputs: pure([value.addressable_data(0) for value in _values(variables)], inputs)


def distributed(devices: int) -> contextlib.AbstractContextManager:
    workers = range(jax.process_count())
    used = [device for worker in workers for device in jax.local_devices(worker)[:devices]]
    if len(used) == 1:
        return contextlib.nullcontext()
    # Each worker packs its own shards of a batch.
    return keras.distribution.DataParallel(devices=used, auto_shard_dataset=False).scope()


def local_devices() -> list[Any]:
    return jax.local_devices()


def gpu_generation() -> int | None:
    device = jax.local_devices()[0]
    if device.platform != "gpu":
        return None
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return int(major) if major.isdigit() else 0


def is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)


def writing(path: Path) -> contextlib.AbstractContextManager:
    return contextlib.nullcontext()
