"""Files that take seconds to make are made once, and shared by all of pytest's workers."""

import os
import shutil

import filelock
import pytest


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """`shared(name, fill)` returns a folder, which the first caller fills by `fill(folder)`.

    Other tests read the same folder, perhaps at the same time, so copy it before changing it.
    """
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    root.mkdir(exist_ok=True)

    def folder_of(name, fill):
        folder, done = root / name, root / f"{name}.done"
        with filelock.FileLock(root / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)  # An earlier attempt may have failed.
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return folder_of
