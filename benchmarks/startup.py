"""Times the wait for the first training step, and for ten predictions, on the bundled sample.

python -m benchmarks.startup
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.commands import cost_of, stage
from kmatch.ingestion.sources import SAMPLE
from kmatch.settings.matchers import MATCHERS


def seconds_to_first_step(config: str, run: Path) -> float:
    """Until the line that reports it, so with one evaluation on dev."""
    command = stage("train", f"--flagfile={config}", "--max_steps=1", f"--run_dir={run}")
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        [seconds] = [
            time.perf_counter() - start for line in process.stdout if line.startswith("step")
        ]
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matchers", nargs="+", choices=MATCHERS, default=list(MATCHERS))
    options = parser.parse_args()

    importing = min(cost_of([sys.executable, "-c", "import tensorflow"]).seconds for _ in range(2))
    print(f"Importing TensorFlow: {importing:.1f} s")
    for matcher in options.matchers:
        with tempfile.TemporaryDirectory() as folder, SAMPLE.open(encoding="utf-8") as sample:
            run, export, ten = (Path(folder, name) for name in ("run", "export", "ten.csv"))
            ten.write_text("".join(itertools.islice(sample, 11)), "utf-8")
            first_step = seconds_to_first_step(f"{matcher}_wd", run)
            cost_of(stage("export", f"--run_dir={run}", f"--export_dir={export}"))
            files = (f"--input_file={ten}", f"--output_file={folder}/scored.csv")
            from_export, from_run = (
                cost_of(stage("predict", f"--model={model}", *files)).seconds - importing
                for model in (export, run)
            )
        print(
            f"{matcher}: first step at {first_step:.1f} s; predict takes {from_export:.1f} s "
            f"over the import from an export, {from_run:.1f} s from a run"
        )


if __name__ == "__main__":
    main()
