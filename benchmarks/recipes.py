"""Plots runs' WikiQA test MAP against their scoring speed, beside peers, and prints the table.

python -m benchmarks.recipes --data_dir=DIR --run best RUN --peer NAME MAP COMMAND
"""

import argparse
import functools
import statistics
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

import kmatch
from benchmarks import scoring
from benchmarks.side_by_side import PEER_HELP, in_turns, peer_speed
from benchmarks.workloads import dev_pairs
from kmatch.storage.artifacts import read_json
from kmatch.storage.results import METRICS
from kmatch.storage.sweeps import find_cells

PRECISIONS = {"float32": "white", "mixed_bfloat16": "C0"}  # Each one's marker has this fill.


def plot(ours: dict, peers: dict, path: Path) -> None:
    """Draws `ours` and `peers`, which both map a name to its MAP and its speeds."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for quality, speeds in ours.values():
        axes.plot(speeds, [quality] * len(speeds), color="C0", linewidth=1)
    for at, (precision, fill) in enumerate(PRECISIONS.items()):
        points = zip(*((speeds[at], quality) for quality, speeds in ours.values()), strict=True)
        axes.plot(*points, "o", color="C0", markerfacecolor=fill, label=f"kmatch, {precision}")
    points = zip(*((speed, quality) for quality, [speed] in peers.values()), strict=True)
    axes.plot(*points, "s", color="C1", label="peers")
    for name, (quality, speeds) in (ours | peers).items():
        place = (statistics.geometric_mean(speeds), quality)
        above = (0, 8 if name in ours else -15)
        axes.annotate(name, place, above, textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="pairs a second", ylabel="WikiQA test MAP")
    axes.set_xticks(ticks := [100, 200, 500, 1000, 2000, 5000], [f"{tick:,}" for tick in ticks])
    axes.margins(0.2, 0.12)
    axes.legend(loc="lower left")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    repeated = {"action": "append", "required": True}
    parser.add_argument("--run", nargs=2, metavar=("NAME", "FOLDER"), **repeated)
    parser.add_argument(
        "--peer", nargs=3, metavar=("NAME", "MAP", "COMMAND"), help=PEER_HELP, **repeated
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output_file", type=Path, default="recipes.svg")
    options = parser.parse_args()

    pairs, measurements, quality = dev_pairs(options.data_dir), {}, {}
    for name, folder in options.run:
        [runs] = find_cells(Path(folder)).values()
        tests = (read_json(run.evaluation_of("test") / METRICS) for run in runs)
        quality[name] = statistics.mean(test["map"] for test in tests)
        for precision in PRECISIONS:
            model = kmatch.load(runs[0].root, precision)
            measurements[name, precision] = functools.partial(scoring.speed, model, "bulk", pairs)
    for name, _, command in options.peer:
        measurements[name] = functools.partial(peer_speed, command)
    speeds = {k: statistics.median(v) for k, v in in_turns(measurements, options.rounds).items()}

    ours = {name: (quality[name], [speeds[name, each] for each in PRECISIONS]) for name in quality}
    peers = {name: (float(value), [speeds[name]]) for name, value, _ in options.peer}
    for name, (value, rates) in (ours | peers).items():
        print(f"| {name} | {value:.3f} |", " | ".join(f"{rate:,.0f}" for rate in rates), "|")
    plot(ours, peers, options.output_file)


if __name__ == "__main__":
    main()
