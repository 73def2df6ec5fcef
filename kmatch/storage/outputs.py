"""Checks, made before any work, that an output can be written and destroys nothing needed."""

import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path

from kmatch.errors import UserError
from kmatch.storage import exports, run_files
from kmatch.storage.run import Run


def output_file(name: str | Path, flag: str, inputs: Iterable[Path] = ()) -> Path:
    """Returns the path of a file that the user named, once it is known to be safe to write."""
    output = Path(name).expanduser()
    if output.exists() and not output.is_file():
        raise UserError(f"`{flag}={output}` is a folder or a device. Pass a file's name.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise UserError(f"`{flag}={output}` is the input file. Pass another name.")
    if owner := _model_that_owns(output.resolve()):
        raise UserError(f"`{flag}={output}` is part of the model in {owner}. Pass another name.")
    if output.exists() and not output.stat().st_mode & stat.S_IWUSR:
        raise UserError(f"`{flag}={output}` is read-only. Pass another name, or remove it first.")
    require_writable(output.resolve().parent, f"`{flag}={output}`")
    return output


def require_export_folder(folder: Path) -> None:
    """Refuses an `export_dir` that cannot take a new version."""
    exports.require_no_wildcard(folder)
    if folder.exists() and not folder.is_dir():
        raise UserError(f"`export_dir={folder}` is a file. Pass a folder.")
    if exports.is_version(folder):
        raise UserError(
            f"`export_dir={folder}` is one version. Pass the folder of versions, {folder.parent}."
        )
    if Run(folder).has_data:
        raise UserError(f"`export_dir={folder}` is a run. Pass a folder of its own.")
    require_writable(folder, f"`export_dir={folder}`")


def require_writable(folder: Path, blame: str) -> None:
    """Tries to write in `folder`, or where it would be made. The error opens with `blame`."""
    existing = next(path for path in [folder, *folder.absolute().parents] if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise UserError(
            f"{blame} cannot be written, in {existing} ({error.strerror}). Choose another place."
        ) from None


def _model_that_owns(path: Path) -> Path | None:
    """Returns the run or exported version that `path` belongs to, if there is one."""
    for folder in path.parents:
        if (run := Run(folder)).has_data and run_files.is_own_file(run, path):
            return folder
        if exports.is_version(folder) and path.exists():
            return folder
    return None
