"""The layout of an export folder, and finding the model that a path means."""

import contextlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from kmatch.errors import UserError
from kmatch.storage import artifacts, drafts, outputs
from kmatch.storage.run import Run

# In the export folder.
MODEL_CONFIG = "models.config"
BATCHING_CONFIG = "batching.config"
# In each version.
GRAPH = artifacts.SAVED_MODEL
WEIGHTS_INDEX = "variables/variables.index"  # It has a checksum of each weight.
METADATA = "assets.extra/kmatch.json"
MODEL_CARD = "assets.extra/model_card.md"
SIDES = "assets.extra/sides.json"
WARMUP = "assets.extra/tf_serving_warmup_requests"

log = logging.getLogger(__name__)


def newest(folder: Path) -> Path | None:
    """The version that TF Serving would serve."""
    numbered = [path for path in folder.glob("*") if path.name.isascii() and path.name.isdecimal()]
    return max(numbered, key=lambda path: int(path.name), default=None)


def read_metadata(version: Path) -> dict[str, Any]:
    if not (version / METADATA).is_file():
        raise UserError(f"{version} was not exported by kmatch: it has no {METADATA}.")
    return artifacts.read_versioned(version / METADATA)


def _require_no_wildcard(path: Path) -> None:
    if found := re.search(r"[\[*?]", str(path)):
        raise UserError(
            f"TensorFlow reads the {found[0]!r} in {path} as a wildcard, so it cannot load a model "
            "from there. Use a path without it."
        )


def require_export_folder(folder: Path) -> None:
    _require_no_wildcard(folder)
    if folder.exists() and not folder.is_dir():
        raise UserError(f"`export_dir={folder}` is a file. Pass a folder.")
    if (folder / GRAPH).exists():
        raise UserError(
            f"`export_dir={folder}` is one version. Pass the folder of versions, {folder.parent}."
        )
    if Run(folder).has_data:
        raise UserError(f"`export_dir={folder}` is a run. Pass a folder of its own.")
    outputs.require_writable(folder, f"`export_dir={folder}`")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes exports take turns, so that each is numbered after, and judged against, the last."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        log.info(f"Waiting for another export to {folder}.")
        held = lock.acquire()
    with held:
        drafts.clean_up(folder)
        yield
