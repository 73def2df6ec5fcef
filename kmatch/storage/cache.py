"""The user's cache folder, which saves later runs from hashing or parsing a large file again."""

import os
from pathlib import Path

from kmatch.errors import UserError
from kmatch.storage import artifacts


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("KMATCH_CACHE") or home / "kmatch")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot make the cache folder {folder} ({error.strerror}). "
            "Set KMATCH_CACHE to a folder that you can write to."
        ) from None
    return folder


def content_digest(path: Path) -> str:
    """Returns a digest of the file's content, which is cached until the file changes."""
    status = path.stat()
    version = (str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = cache_folder() / "digests" / f"{artifacts.fingerprint(*version)}.json"
    if not note.exists():
        artifacts.write_json(note, {"digest": artifacts.fingerprint(path)})
    return artifacts.read_json(note)["digest"]
