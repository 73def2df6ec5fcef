"""Times whole commands that do almost no work, which shows what starting up costs.

python -m benchmarks.startup
"""

import argparse
import functools
import itertools
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.commands import Cost, cost_of, stage
from benchmarks.side_by_side import in_turns
from kmatch.experiments.tables import markdown
from kmatch.ingestion.sources import SAMPLE
from kmatch.settings.matchers import NETWORKS

IMPORT = {
    '`python -c "import tensorflow"`': lambda: cost_of([sys.executable, "-c", "import tensorflow"])
}


def first_step(config: str, folder: Path) -> dict[str, Callable[[], Cost]]:
    """Returns a measurement, by its name, of training for one step on the bundled sample."""
    flags = [f"--flagfile={config}", "--max_steps=1"]

    def measure() -> Cost:
        return cost_of(stage("train", *flags, f"--run_dir={tempfile.mkdtemp(dir=folder)}"))

    return {f"`kmatch train {' '.join(flags)}`": measure}


def ten_pairs(config: str, run: Path) -> dict[str, Callable[[], Cost]]:
    """Exports the run beside itself, and returns a measurement of predicting from that export."""
    export, ten, scored = (f"{run}-{name}" for name in ("export", "ten.csv", "scored.csv"))
    cost_of(stage("export", f"--run_dir={run}", f"--export_dir={export}"))
    with SAMPLE.open(encoding="utf-8") as sample:
        Path(ten).write_text("".join(itertools.islice(sample, 11)), "utf-8")
    command = stage(
        "predict", f"--model={export}", f"--input_file={ten}", f"--output_file={scored}"
    )
    name = f"`kmatch predict` on ten pairs, from an export of `{config}`"
    return {name: functools.partial(cost_of, command)}


def table(measurements: dict[str, Callable[[], Cost]], rounds: int) -> str:
    """Takes the measurements in turns, and returns each one's median round in Markdown."""
    rows = [["command", "seconds", "peak memory"]]
    for name, costs in in_turns(measurements, rounds).items():
        cost = statistics.median_low(costs)
        rows.append([name, f"{cost.seconds:.1f}", f"{cost.megabytes / 1024:.1f} GB"])
    return markdown(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matchers", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()

    measurements = dict(IMPORT)
    with tempfile.TemporaryDirectory() as scratch:
        for matcher in options.matchers:
            run = Path(scratch, matcher)
            cost_of(stage("train", f"--flagfile={matcher}", "--max_steps=0", f"--run_dir={run}"))
            measurements |= first_step(f"{matcher}_wd", Path(scratch)) | ten_pairs(matcher, run)
        print(table(measurements, options.rounds))


if __name__ == "__main__":
    main()
