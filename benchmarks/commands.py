"""Running a stage as a user does: in a process of its own."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from kmatch import artifacts


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def stage(name: str, *flags: str) -> list[str]:
    return [sys.executable, "-m", f"stages.{name}", *flags]


def cost_of(command: list[str]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def training_speed(run: Path, *flags: str) -> float:
    """Trains, and returns the pairs a second of all steps but the first, which compiles."""
    cost_of(stage("train", f"--run_dir={run}", *flags))
    return artifacts.read_json(artifacts.Run(run).training / artifacts.SUMMARY)["pairs_per_second"]
