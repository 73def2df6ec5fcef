"""Runs a stage as a user does, in a process of its own, and measures what it costs."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from kmatch.storage.run import Run

# A child's peak memory starts at its parent's size, so a small process starts the command.
_PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def stage(name: str, *flags: str) -> list[str]:
    return [sys.executable, "-m", f"stages.{name}", *flags]


def cost_of(command: list[str]) -> Cost:
    start = time.perf_counter()
    kilobytes = subprocess.check_output([sys.executable, "-S", "-c", _PEAK_MEMORY, *command])
    return Cost(time.perf_counter() - start, int(kilobytes) / 1024)


def training_speed(run: Path, *flags: str) -> float:
    """Trains, and returns the pairs a second of all steps but the first, which compiles."""
    cost_of(stage("train", f"--run_dir={run}", *flags))
    return Run(run).training_summary["pairs_per_second"]
