"""Times kmatch and a peer in turns, so that a drift in the machine's speed affects both alike."""

import functools
import shlex
import statistics
import subprocess
from collections.abc import Callable
from typing import Any

PEER_HELP = "A command that does the same work and prints its speed last: see benchmarks/peers."


def peer_speed(command: str) -> float:
    return float(subprocess.check_output(shlex.split(command)).split()[-1])


def in_turns(measurements: dict[Any, Callable[[], Any]], rounds: int) -> dict[Any, list]:
    """Takes every measurement once a round, and returns each one's results, lowest first."""
    results = [{name: measure() for name, measure in measurements.items()} for _ in range(rounds)]
    return {name: sorted(result[name] for result in results) for name in measurements}


def compare(ours: dict[str, Callable[[], float]], peer_command: str | None, rounds: int) -> None:
    """Prints each measurement's median speed, its range, and its ratio to the peer's."""
    measurements = dict(ours)
    if peer_command:
        measurements["peer"] = functools.partial(peer_speed, peer_command)
    speeds = in_turns(measurements, rounds)
    for name, values in speeds.items():
        median = statistics.median(values)
        ratio = f"  {median / statistics.median(speeds['peer']):.1f}x" if peer_command else ""
        print(f"{name:28}{median:8,.0f} a second ({values[0]:,.0f} to {values[-1]:,.0f}){ratio}")
