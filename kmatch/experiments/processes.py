"""Runs commands a few at a time, each in its own process with a share of the cores."""

import os
import signal
import subprocess
import time
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path

import joblib

_THREAD_LIMITS = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS")


def run_commands(
    commands: Iterable[tuple[Sequence[str], Path]], jobs: int
) -> Generator[tuple[Path, str | None], None, None]:
    """Runs up to `jobs` commands at once. Each comes with the file to log to.

    Yields each log as its process ends, with the reason for its failure or None. A command is taken
    from `commands` only when it can start, and no process outlives this generator.
    """
    environment = dict(os.environ)
    if jobs > 1:
        threads = str(max(joblib.cpu_count() // jobs, 1))
        environment = dict.fromkeys(_THREAD_LIMITS, threads) | environment
    waiting = iter(commands)
    running: dict[Path, subprocess.Popen] = {}
    try:
        while True:
            while len(running) < jobs and (entry := next(waiting, None)):
                command, log = entry
                with log.open("ab") as file:
                    running[log] = subprocess.Popen(
                        command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=environment
                    )
            if not running:
                return
            time.sleep(0.1)
            for log in [log for log, process in running.items() if process.poll() is not None]:
                yield log, _failure(running.pop(log).returncode, log)
    finally:
        for process in running.values():
            process.kill()  # This is safe, because a run writes atomically.
            process.wait()


def _failure(status: int, log: Path) -> str | None:
    """Returns why a process failed, from its status and the last line of its log."""
    if status < 0:
        return f"Ended by signal {-status} ({signal.strsignal(-status)})."
    if status == 0:
        return None
    lines = log.read_text("utf-8", "replace").strip().splitlines() or [f"Exit status {status}."]
    return lines[-1].removeprefix("Error: ")
