"""Saves and restores all that training needs to go on: weights, optimizers and random seeds."""

import collections
import re
from collections.abc import Iterable
from typing import Any

import keras

from kmatch.matchers import saving
from kmatch.storage import artifacts
from kmatch.storage.run import Run
from kmatch.training.model import RegularizedMatcher

Variables = dict[str, keras.Variable]


def save(run: Run, model: RegularizedMatcher, progress: dict[str, Any]) -> None:
    notes = {"progress": progress, "config": saving.config_of(model.matcher)}
    saving.save_variables(run.latest_checkpoint, _by_name(model), **notes)


def restore(run: Run, model: RegularizedMatcher) -> dict[str, Any]:
    """Loads the run's resume point into `model`, and returns the progress saved with it."""
    notes = artifacts.read_notes(run.latest_checkpoint)
    variables = _by_position(model) if notes["format_version"] == 1 else _by_name(model)
    saving.load_variables(run.latest_checkpoint, variables)
    return notes["progress"]


def matcher_config(run: Run) -> dict[str, Any] | None:
    """Returns the matcher's arguments from the resume point. Format 1 did not store them."""
    exists = run.latest_checkpoint.exists()
    return artifacts.read_notes(run.latest_checkpoint).get("config") if exists else None


def _by_name(model: RegularizedMatcher) -> Variables:
    """Names each variable in a way that survives a release that adds or reorders variables."""
    weights = {f"matcher/{name}": v for name, v in model.matcher.named_weights().items()}
    weights |= _unnumbered("regularizer", model.regularizer.weights if model.regularizer else [])
    optimizers = {"optimizer": model.optimizer}
    if model.critic_variables:
        optimizers["critic_optimizer"] = model.critic_optimizer

    # Keras names a slot after its weight's path and its role, as in `re2_head_bias_momentum`.
    owners = {weight.path.replace("/", "_"): name for name, weight in weights.items()}
    slots = {}
    for prefix, optimizer in optimizers.items():
        for variable in optimizer.variables:
            path, _, role = variable.name.rpartition("_")
            name = f"{owners[path]}/{role}" if path in owners else variable.name
            slots[f"{prefix}/{name}"] = variable
    seeds = [variable for variable in model.variables if variable.name == "seed_generator_state"]
    return weights | slots | _unnumbered("seeds", seeds)


def _unnumbered(prefix: str, variables: Iterable[keras.Variable]) -> Variables:
    """Names variables by their layer, without the number that Keras counts across a process."""
    named, counts = {}, collections.Counter[str]()
    for variable in variables:
        name = re.sub(r"_\d+/", "/", "/".join(variable.path.split("/")[-2:]))
        named[f"{prefix}/{name}/{counts[name]}"] = variable
        counts[name] += 1
    return named


def _by_position(model: RegularizedMatcher) -> Variables:
    """Format 1 numbered the variables that a step changes, and left out the frozen weights."""
    frozen = set(map(id, model.non_trainable_weights))
    variables = [variable for variable in model.variables if id(variable) not in frozen]
    variables += model.optimizer.variables
    if model.critic_variables:
        variables += model.critic_optimizer.variables
    return {str(index): variable for index, variable in enumerate(variables)}
