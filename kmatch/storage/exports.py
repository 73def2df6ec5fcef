"""The layout of an export: a folder of numbered versions, as TF Serving reads it."""

import contextlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import filelock

from kmatch.errors import UserError
from kmatch.storage import artifacts, cache, drafts
from kmatch.storage.metadata import Json, ModelMetadata, SideChecksums
from kmatch.storage.portable import PortableFolder
from kmatch.storage.run import Run

# These files are in the export folder.
MODEL_CONFIG = "models.config"
BATCHING_CONFIG = "batching.config"
# These files are in each version's folder.
GRAPH = "saved_model.pb"
WEIGHTS_INDEX = "variables/variables.index"  # It has a checksum of each weight.
METADATA = "assets.extra/kmatch.json"
MODEL_CARD = "assets.extra/model_card.md"
SIDES = "assets.extra/sides.json"
WARMUP = "assets.extra/tf_serving_warmup_requests"
# These files are in a Hugging Face export, beside those that sentence-transformers reads.
HUGGINGFACE_CARD = "README.md"
HUGGINGFACE_HEAD = "head.npz"  # A bi-encoder's last layer.
HUGGINGFACE_NOTES = "kmatch.json"  # The task and the columns, for kmatch to load the folder with.

log = logging.getLogger(__name__)


def default_folder(run: Run, format_name: str = "savedmodel") -> Path:
    """Returns where a run is exported to when the user names no folder."""
    suffix = "" if format_name == "savedmodel" else f"-{format_name}"
    return Path("saved_models", run.root.resolve().name + suffix)


def served_name(folder: Path) -> str:
    """Returns the name that a server gives to the model in `folder`. It goes in a URL."""
    return re.sub(r"[^\w.-]", "_", folder.resolve().name, flags=re.ASCII)


def is_numbered(path: Path) -> bool:
    return path.name.isascii() and path.name.isdecimal()


def versions(folder: Path) -> list[Path]:
    """Returns the versions in `folder`, from the highest number down."""
    return sorted(filter(is_numbered, folder.glob("*")), key=lambda path: -int(path.name))


def newest(folder: Path) -> Path | None:
    """Returns the version with the highest number, which is the one that a server serves."""
    return next(iter(versions(folder)), None)


def next_version(folder: Path) -> Path:
    """Returns the folder that the next version goes in."""
    last = newest(folder)
    return folder / str(int(last.name) + 1 if last else 1)


def is_version(folder: Path) -> bool:
    return (folder / GRAPH).is_file() or PortableFolder.of(folder).exists


def model_card(version: Path) -> Path:
    return version / MODEL_CARD


def shortlist_model(version: Path) -> Path:
    """Returns where a portable export keeps the encoder that shortlists its FAQ, if it has one."""
    return version / "shortlist"


def warmup_file(version: Path) -> Path:
    return version / WARMUP


def weights_digest(version: Path) -> str:
    return cache.content_digest(version / WEIGHTS_INDEX)


def read_metadata(version: Path) -> ModelMetadata:
    if not (version / METADATA).is_file():
        raise UserError(f"{version} was not exported by kmatch: it has no {METADATA}.")
    return cast(ModelMetadata, artifacts.read_versioned(version / METADATA))


def read_huggingface_notes(folder: Path) -> Json:
    """Returns the `task` and `columns` of a Hugging Face export, or {} for any other model."""
    path = folder / HUGGINGFACE_NOTES
    return artifacts.read_versioned(path) if path.is_file() else {}


def read_side_checksums(version: Path) -> SideChecksums:
    return artifacts.read_optional_json(version / SIDES)


def write_metadata(version: Path, metadata: ModelMetadata, sides: SideChecksums) -> None:
    artifacts.write_json(version / METADATA, dict(metadata))
    artifacts.write_json(version / SIDES, sides)


def write_missing_configs(folder: Path, model_config: str, batching_config: str) -> None:
    """Writes TF Serving's two configs. One that exists is kept, since it may have been tuned."""
    for name, text in ((MODEL_CONFIG, model_config), (BATCHING_CONFIG, batching_config)):
        if not (folder / name).exists():
            with artifacts.whole(folder / name) as draft:
                draft.write_text(text, "utf-8")


def require_no_wildcard(path: Path) -> None:
    """Refuses a path that TensorFlow would take for a glob pattern."""
    if found := re.search(r"[\[*?]", str(path)):
        raise UserError(
            f"TensorFlow reads the {found[0]!r} in {path} as a wildcard, so it cannot load a model "
            "from there. Use a path without it."
        )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Locks the folder, so that each export is numbered after the last and compared with it."""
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
