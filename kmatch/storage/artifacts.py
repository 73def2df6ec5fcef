"""Reads and writes artifacts: folders with a versioned manifest, which are complete or absent."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors

from kmatch.errors import UserError
from kmatch.storage.drafts import whole

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
SUMMARY = "summary.json"


def is_artifact(folder: Path) -> bool:
    """Whether `folder` holds a complete result. Without a manifest, it holds only users' files."""
    return (folder / MANIFEST).is_file()


@contextlib.contextmanager
def new_artifact(folder: Path, **manifest: Any) -> Iterator[Path]:
    """Yields an empty folder to fill, which appears as `folder`, with a manifest, at the end."""
    is_own = is_artifact(folder) and read_manifest(folder)
    with whole(folder) as draft:
        draft.mkdir()
        yield draft
        write_json(draft / MANIFEST, {"format_version": FORMAT_VERSION, **manifest})
        for path in [] if is_own else draft.iterdir():
            if (taken := folder / path.name).is_file():
                raise UserError(f"{taken} was not written by kmatch, and is in the way. Move it.")


def read_manifest(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / MANIFEST)


def read_notes(path: Path) -> dict[str, Any]:
    """Returns the JSON that a checkpoint stores beside its weights, without loading those."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            notes = json.loads((file.metadata() or {}).get("kmatch", "{}"))
    except (safetensors.SafetensorError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or train again.") from None
    return _check_version(notes, path)


def read_versioned(path: Path) -> dict[str, Any]:
    return _check_version(read_json(path), path)


def _check_version(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """Returns `content`, unless it is not kmatch's or a newer release wrote it."""
    version = content.get("format_version")
    if not isinstance(version, int):
        raise UserError(f"{path} was not written by kmatch: it has no format version.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this kmatch reads up to "
            f"{FORMAT_VERSION}. Upgrade kmatch."
        )
    return content


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}.") from None


def read_optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def write_json(path: Path, content: dict[str, Any]) -> None:
    with whole(path) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def fingerprint(*parts: Any) -> str:
    """Returns a SHA-256 digest of JSON-like values. A `Path` stands for its file's content."""

    def digest_file(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return hashlib.sha256(
        json.dumps(parts, sort_keys=True, default=digest_file).encode()
    ).hexdigest()
