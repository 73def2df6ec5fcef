"""This module saves and loads checkpoints.

A checkpoint is one safetensors file, which is written atomically and cannot run code when it is
loaded. Its header holds JSON notes, such as the matcher's name and constructor arguments.
"""

import errno
import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors
import safetensors.numpy

from kmatch import backend, matchers
from kmatch.errors import UserError
from kmatch.matchers.matcher import Matcher
from kmatch.storage import artifacts


def save_variables(path: Path, variables: Mapping[str, keras.Variable], **notes: Any) -> None:
    """Writes the variables under their names, with `notes` in the file's header."""
    arrays = {name: variable.numpy()[...] for name, variable in variables.items()}
    save_arrays(path, arrays, **notes)


def add_to_checkpoint(path: Path, arrays: dict[str, np.ndarray], **notes: Any) -> None:
    """Rewrites a checkpoint with these arrays and notes merged into those that it has."""
    notes = artifacts.read_notes(path) | notes
    save_arrays(path, safetensors.numpy.load_file(path) | arrays, **notes)


def save_arrays(path: Path, arrays: dict[str, np.ndarray], **notes: Any) -> None:
    """Writes the arrays under their names, with `notes` in the file's header."""
    header = json.dumps({"format_version": artifacts.FORMAT_VERSION, **notes})
    in_row_order = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    # Writing straight to a file spares two copies of the weights in memory. The library's own
    # temporary file goes in a folder that is named as a draft, so that no kill leaves it behind.
    with (
        artifacts.whole(path) as draft,
        tempfile.TemporaryDirectory(prefix=draft.name, dir=draft.parent) as folder,
    ):
        written = Path(folder, path.name)
        try:
            safetensors.numpy.save_file(in_row_order, written, {"kmatch": header})
        except safetensors.SafetensorError as error:
            code = re.search(r"os error (\d+)", str(error))
            number = int(code[1]) if code else errno.EIO
            raise OSError(number, os.strerror(number), str(path)) from error
        draft.touch()
        shutil.copymode(draft, written)
        written.replace(draft)


def load_variables(path: Path, variables: Mapping[str, keras.Variable]) -> None:
    """Assigns each variable the array that the checkpoint stores under its name."""
    with safetensors.safe_open(path, "numpy") as file:
        for name, variable in variables.items():
            variable.assign(file.get_tensor(name))


def save_matcher(path: Path, matcher: Matcher, **notes: Any) -> None:
    """Writes a checkpoint from which `load_matcher` can rebuild the matcher."""
    kind = next(name for name, cls in matchers.BY_NAME.items() if type(matcher) is cls)
    save_variables(path, matcher.named_weights(), matcher=kind, config=config_of(matcher), **notes)


def config_of(matcher: Matcher) -> dict[str, Any]:
    """Returns the matcher's constructor arguments, without its dtype, which a loader chooses."""
    return {name: value for name, value in matcher.get_config().items() if name != "dtype"}


def load_matcher(path: Path, precision: str) -> Matcher:
    """Returns the saved matcher, frozen for scoring.

    Its class comes from `matchers.BY_NAME`, so a file cannot make kmatch import anything.
    """
    notes = artifacts.read_notes(path)
    if notes["matcher"] not in matchers.BY_NAME:
        raise UserError(f"{path} holds a {notes['matcher']!r} matcher. Upgrade kmatch to load it.")
    dtype = backend.resolve_precision(precision)
    matcher = matchers.BY_NAME[notes["matcher"]](**notes["config"], dtype=dtype)
    matcher.build(None)
    load_variables(path, matcher.named_weights())
    matcher.freeze()
    return matcher
