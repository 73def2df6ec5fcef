"""The layout of an export folder, and finding the model that a path means."""

import contextlib
import dataclasses
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from kmatch.data import tokens
from kmatch.errors import UserError
from kmatch.storage import artifacts, cache, drafts, outputs
from kmatch.storage.artifacts import Run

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


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A sentence encoder on the hub or in a folder, which kmatch has not trained."""

    name: str


ModelSource = Run | Path | Pretrained  # A path is an exported version.


def newest(folder: Path) -> Path | None:
    """The version that TF Serving would serve."""
    numbered = [path for path in folder.glob("*") if path.name.isascii() and path.name.isdecimal()]
    return max(numbered, key=lambda path: int(path.name), default=None)


def read_metadata(version: Path) -> dict[str, Any]:
    if not (version / METADATA).is_file():
        raise UserError(f"{version} was not exported by kmatch: it has no {METADATA}.")
    return artifacts.read_versioned(version / METADATA)


def find_model(location: str | os.PathLike[str]) -> ModelSource:
    """An export folder stands for its newest version."""
    path = Path(location).expanduser()
    if (run := Run(path)).has_data:
        run.require_model()
        return run
    # Only the prefix means the hub, where a mistyped `runs/faq` could be a stranger's model.
    if str(location).startswith("hf://") or (path / "config.json").is_file():
        return Pretrained(str(location))
    version = path if (path / GRAPH).is_file() else newest(path)
    if version is None:
        found = "is neither a run nor an export" if path.exists() else "does not exist"
        raise UserError(
            f"{path} {found}. Pass the folder that train or export printed, or a sentence encoder "
            "on the hub as hf://owner/name."
        )
    read_metadata(version)
    _require_no_wildcard(version)
    return version


def identity(model: ModelSource) -> str:
    """Stays the same when the model is moved."""
    if isinstance(model, Pretrained):
        return tokens.model_identity(model.name)
    return cache.content_digest(
        model.best_checkpoint if isinstance(model, Run) else model / WEIGHTS_INDEX
    )


def training_columns(model: ModelSource) -> dict[str, str]:
    """What the training file called `text_a` and `text_b`."""
    if isinstance(model, Pretrained):
        return {"text_a": "text_a", "text_b": "text_b"}
    if isinstance(model, Run):
        columns = artifacts.read_json(model.data / artifacts.SUMMARY)["columns"]
        return {role: columns[role] for role in ("text_a", "text_b")}
    return read_metadata(model)["columns"]


def input_digests(model: ModelSource) -> list[str]:
    """Digests of the labelled files that the model was made from. Format 1 recorded none."""
    if isinstance(model, Pretrained):
        return []
    stored = artifacts.read_manifest(model.data) if isinstance(model, Run) else read_metadata(model)
    return stored.get("input_digests", [])


def require_not_labelled_file(model: ModelSource, name: str | None, flag: str) -> None:
    """Refuses an output that would replace a file that the model was trained or tested on."""
    if not name or not (output := Path(name).expanduser()).is_file():
        return
    paths = []
    if isinstance(model, Run):
        splits = artifacts.read_json(model.data / artifacts.SUMMARY)["splits"].values()
        paths = [Path(file).resolve() for split in splits for file in split["files"]]
    if output.resolve() in paths or artifacts.fingerprint(output) in input_digests(model):
        raise UserError(f"--{flag}={output} holds the model's labelled pairs. Pass another name.")


def _require_no_wildcard(path: Path) -> None:
    if found := re.search(r"[\[*?]", str(path)):
        raise UserError(
            f"TensorFlow reads the {found[0]!r} in {path} as a wildcard, so it cannot load a model "
            "from there. Use a path without it."
        )


def require_export_folder(folder: Path) -> None:
    _require_no_wildcard(folder)
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--export_dir={folder} is a file. Pass a folder.")
    if (folder / GRAPH).exists():
        raise UserError(
            f"--export_dir={folder} is one version. Pass the folder of versions, {folder.parent}."
        )
    if Run(folder).has_data:
        raise UserError(f"--export_dir={folder} is a run. Pass a folder of its own.")
    outputs.require_writable(folder, f"--export_dir={folder}")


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
