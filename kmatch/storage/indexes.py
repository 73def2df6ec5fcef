"""The layout of a saved index: a manifest, and arrays that are memory-mapped when it opens."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.errors import UserError
from kmatch.storage import artifacts, cache, outputs

_KIND = "index"


def is_index(folder: Path) -> bool:
    return artifacts.read_optional_json(folder / artifacts.MANIFEST).get("kind") == _KIND


def cached_folder(*key: Any) -> Path:
    """Returns the folder in the user's cache for the index that `key` describes."""
    indexes = cache.cache_folder() / "indexes"
    indexes.mkdir(mode=0o700, exist_ok=True)  # An index holds a copy of the user's documents.
    return indexes / artifacts.fingerprint(*key)[:16]


def require_index_folder(folder: Path) -> None:
    """Refuses an `index_dir` that holds something else than an index, or cannot be written."""
    if folder.exists() and not (folder.is_dir() and (is_index(folder) or _is_empty(folder))):
        raise UserError(f"`index_dir={folder}` is in use, and is no index. Pass a new folder.")
    outputs.require_writable(folder.absolute().parent, f"`index_dir={folder}`")


def write_index(folder: Path, manifest: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Saves an index, which takes the place of any earlier one only once it is whole."""
    with artifacts.new_artifact(folder, kind=_KIND, arrays=list(arrays), **manifest) as draft:
        for name, array in arrays.items():
            np.save(draft / f"{name}.npy", array)


def read_index(folder: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the manifest and the arrays that `write_index` was given."""
    manifest = artifacts.read_manifest(folder)
    del manifest["kind"], manifest["format_version"]
    try:
        paths = {name: folder / f"{name}.npy" for name in manifest.pop("arrays")}
        return manifest, {name: np.asarray(np.load(path, "r")) for name, path in paths.items()}
    except (OSError, ValueError, EOFError):
        raise UserError(f"The index in {folder} is damaged. Delete it to rebuild it.") from None


def _is_empty(folder: Path) -> bool:
    return not any(folder.iterdir())
