"""Atomic writes: a result is made under a hidden name, and renamed once it is complete."""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

# A draft's name holds the id of the process that writes it. "old" marks a folder being replaced.
_DRAFT_NAME = re.compile(r"\.draft-kmatch-(\d+)-(new|old)-(.+)", re.DOTALL)


@contextlib.contextmanager
def whole(target: Path) -> Iterator[Path]:
    """Yields a path to write a file or folder at, which replaces `target` if nothing fails.

    A file keeps the permissions of the one that it replaces. A folder takes over each file of the
    old folder that it has no file for, since a user may have put it there.
    """
    target = target.resolve() if target.is_symlink() else target
    target.parent.mkdir(parents=True, exist_ok=True)
    clean_up(target.parent, target.name)
    draft, old = (
        target.with_name(f".draft-kmatch-{os.getpid()}-{role}-{target.name}")
        for role in ("new", "old")
    )
    try:
        if target.is_file():
            draft.touch(0o600)  # No one else may read it before it has the old file's permissions.
        yield draft
        for path in [draft, *draft.rglob("*")]:
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        if target.is_file():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        elif target.is_dir() and draft.is_dir():
            target.rename(old)
        draft.replace(target)
    finally:
        _delete(draft)
        _take_over(old, target)


def clean_up(folder: Path, name: str | None = None) -> None:
    """Removes the drafts that killed processes left in `folder`: those for `name`, or else all."""
    for path in list(folder.glob(".draft-kmatch-*")):
        draft = _DRAFT_NAME.fullmatch(path.name)
        if draft and name in (None, draft[3]) and not _is_another_process(int(draft[1])):
            if draft[2] == "old":
                _take_over(path, folder / draft[3])
            else:
                _delete(path)


def move_into(source: Path, target: Path) -> None:
    """Moves whatever `target` lacks from the folder `source` into it. A manifest goes last."""
    if not os.path.lexists(target):
        source.rename(target)
    elif source.is_dir() and not source.is_symlink() and target.is_dir():
        for path in sorted(source.iterdir(), key=lambda path: path.name == "manifest.json"):
            move_into(path, target / path.name)


def _take_over(old: Path, target: Path) -> None:
    if old.exists():
        move_into(old, target)
        _delete(old)


def _is_another_process(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)  # Signal 0 sends nothing, and fails if the process is gone.
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        return True
    return process_id != os.getpid()


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
