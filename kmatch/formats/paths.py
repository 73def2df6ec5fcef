"""Finds the files that a path or a glob names."""

import glob
from pathlib import Path

from kmatch.errors import UserError
from kmatch.formats.files import open_bytes


def find_files(pattern: str, flag: str) -> list[Path]:
    """Returns the file at `pattern`, or else those that it matches as a glob, in sorted order."""
    path = Path(pattern).expanduser()
    if not pattern:
        raise UserError(f"`{flag}` is empty. Pass a file, or leave the flag out.")
    if path.is_dir():
        raise UserError(f"`{flag}={pattern}` is a folder. Pass a file or a glob: '{path}/*.csv'.")
    if path.exists() and not path.is_file():
        raise UserError(f"`{flag}={pattern}` is a pipe or a device. Save it to a file first.")
    if path.exists():
        return [require_readable(path)]
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    # Excel keeps a lock file named `~$book.xlsx` beside a workbook that is open.
    files = [match for match in matches if match.is_file() and not match.name.startswith("~$")]
    if not files:
        raise UserError(f"`{flag}={pattern}` matches no file. Check the path.")
    return list(map(require_readable, files))


def require_readable(path: Path) -> Path:
    with open_bytes(path):
        return path


def find_one_file(pattern: str, flag: str) -> Path:
    path, *others = find_files(pattern, flag)
    if others:
        raise UserError(f"`{flag}` matches {len(others) + 1} files. Pass one at a time.")
    return path
