"""Which files of a run folder are kmatch's own, and how one run takes the place of another.

Users keep notes and copies inside run folders. So nothing here removes a folder by its name: it
removes the files that kmatch writes, and then the folders that this has emptied.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from kmatch.errors import UserError
from kmatch.storage import artifacts, drafts
from kmatch.storage.run import Run

_SPLIT = "(train|dev|test)"
_VARIANT = "(-mixed_bfloat16)?(-[a-z]+_queries)?"
_FILE = rf"[^/]*-[0-9a-f]{{8}}{_VARIANT}"
_PAIRS = r"(texts_[ab]\.(values|offsets)|(labels|groups|lines)\.npy)"
_TOKENS = r"(token|word)_ids_[ab]\.(values|offsets)"
_RESULTS = r"((manifest|metrics)\.json|(predictions|mistakes)\.jsonl)"
# Every file that any release writes in a run, by its path from the run's folder.
_OWN_FILES = re.compile(
    "|".join(
        [
            rf"data/((manifest|summary)\.json|left_out\.csv|{_SPLIT}/{_PAIRS})",
            r"tokens/((manifest|summary|vocabulary)\.json|embeddings\.npy|sentencepiece\.model)",
            rf"tokens/{_SPLIT}/{_TOKENS}",
            rf"teaching/(manifest\.json|teacher_logits\.npy|{_PAIRS}|{_TOKENS})",
            r"teaching/narrowed\.safetensors",
            r"train/((manifest|summary|history|choice)\.json|(best|latest)\.safetensors)",
            r"train/((first|best)_features\.npy|held_out\.npz)",
            r"train/faq/(manifest\.json|(entries|dev|test)\.jsonl)",
            r"train/search/(manifest\.json|judged\.jsonl)",
            rf"eval/search/({_SPLIT}|{_FILE})/({_RESULTS}|(bm25|first_stage|final)\.trec)",
            r"tensorboard/(best/)?events\.out\.tfevents\.\d+",
            rf"eval/({_SPLIT}{_VARIANT}|faq/[0-9a-f]+/({_SPLIT}|{_FILE})|files/{_FILE})/{_RESULTS}",
            rf"eval/files/{_FILE}/"
            rf"(summary\.json|data/left_out\.csv|data/{_PAIRS}|tokens/{_TOKENS})",
        ]
    )
)
# A finished replacement is renamed as it goes, so that a killed process can be followed up.
_ACCEPTED, _MOVING_IN = ".replacement-accepted", ".replacement-moving-in"


def is_own_file(run: Run, path: Path) -> bool:
    return bool(_OWN_FILES.fullmatch(path.relative_to(run.root).as_posix()))


def remove_own_files(run: Run, folders: Iterable[Path]) -> None:
    """Removes what kmatch wrote in these folders of the run. Each manifest goes first."""
    for folder in folders:
        own = [path for path in folder.rglob("*") if is_own_file(run, path)]
        for path in sorted(own, key=lambda path: path.name != artifacts.MANIFEST):
            path.unlink()
        parents = {parent for path in own for parent in path.parents if run.root in parent.parents}
        for parent in sorted(parents, reverse=True):
            with contextlib.suppress(OSError):  # It still holds a user's files.
                parent.rmdir()


def share_own_files(run: Run, folder: Path, other: Run) -> None:
    """Gives `other` one of the run's folders. Hard links save space, where the disk has them."""
    with drafts.whole(other.root / folder.name) as draft:
        for path in [path for path in folder.rglob("*") if is_own_file(run, path)]:
            copy = draft / path.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path, copy)
            except OSError:
                shutil.copy2(path, copy)


@contextlib.contextmanager
def locked(run: Run) -> Iterator[None]:
    """Keeps other processes out of the run. The system frees the lock if this one is killed."""
    _require_run_or_unused(run)
    run.root.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(run.root / ".lock", is_singleton=True).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process is using {run.root}. Wait for it, or pass another `run_dir`."
        ) from None
    with held:
        _finish_replacing(run)
        for folder in (run.root, run.training, run.evaluations):
            drafts.clean_up(folder)
        yield


def accept_replacement(run: Run) -> None:
    """Puts the files of `run.replacement` in the place of the run's own."""
    run.replacement.root.rename(run.root / _ACCEPTED)
    _finish_replacing(run)


def discard_replacement(run: Run) -> None:
    """Deletes an unfinished replacement, and leaves the run itself as it is."""
    replacement = run.replacement
    (replacement.training / artifacts.MANIFEST).unlink(missing_ok=True)  # It must never resume.
    shutil.rmtree(replacement.root, ignore_errors=True)


def _finish_replacing(run: Run) -> None:
    """Completes a replacement that has been accepted. It is safe to repeat after a kill."""
    if (run.root / _ACCEPTED).exists():
        remove_own_files(run, run.folders)
        (run.root / _ACCEPTED).rename(run.root / _MOVING_IN)
    if (run.root / _MOVING_IN).exists():
        drafts.move_into(run.root / _MOVING_IN, run.root)
        shutil.rmtree(run.root / _MOVING_IN)


def _require_run_or_unused(run: Run) -> None:
    """Refuses a folder that is not a run, but has a `data` or `eval` of its own, for instance."""
    if run.has_data:
        artifacts.read_manifest(run.data)
    elif not any((run.root / name).exists() for name in (_ACCEPTED, _MOVING_IN)):
        for folder in filter(Path.exists, run.folders):
            raise UserError(f"{folder} is not part of a kmatch run. Pass another `run_dir`.")
