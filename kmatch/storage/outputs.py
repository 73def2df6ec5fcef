"""Checks, made before any work, that an output can be written and destroys nothing needed."""

import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path

from kmatch.errors import UserError
from kmatch.storage import artifacts, run_files
from kmatch.storage.portable import PortableFolder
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
        is_version = (folder / artifacts.SAVED_MODEL).is_file() or PortableFolder.of(folder).exists
        if is_version and path.exists():
            return folder
    return None
