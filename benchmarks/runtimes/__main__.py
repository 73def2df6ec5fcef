"""Sets kmatch's int8 beside the faster of OpenVINO's and ONNX Runtime's, in a Markdown table.

    python -m benchmarks.runtimes speed|quality --data_dir=DIR --work_dir=WORK --peers_python=PYTHON

WORK keeps the converted models, and the peers' fastest settings and their quality.
"""

import argparse
import itertools
import operator
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.runtimes import datasets, quality
from benchmarks.runtimes.cases import Case, cases, export_reranker
from benchmarks.runtimes.checkpoints import FLOAT32
from benchmarks.runtimes.peers import Peers, Setting
from benchmarks.runtimes.work import Worker
from kmatch.settings.training import INT8

Rows = Iterator[list[str]]


def our_worker(cores: int) -> Worker:
    return Worker(sys.executable, "benchmarks.runtimes.work", cores)


def speed_rows(chosen: list[Case], peers: Peers, options: argparse.Namespace) -> Rows:
    yield ["threads", "kmatch", "peer", "ratio", "its range", "the peer's setting"]
    for cores, case in itertools.product(options.threads, chosen):
        with our_worker(cores) as ours, peers.worker(cores) as theirs:
            for name in options.datasets:
                dataset = datasets.load(name, options.data_dir)
                items = dataset.sample(case.work, options.characters * cores)
                setting = peers.fastest(theirs, case, name)
                turns = [
                    partial(ours.seconds, case.ours, case.work, items),
                    partial(theirs.seconds, setting, case.work, items),
                ]
                count = len(items) * (datasets.CANDIDATES if case.work == "rank" else 1)
                figures = speed_figures(turns, count, options.rounds)
                yield [case.title, name, str(cores), *figures, str(setting)]


def speed_figures(turns: list[Callable[[], float]], count: int, rounds: int) -> list[str]:
    """Times our side and the peer's in turns, after a round that warms them up.

    Returns each one's median speed, their ratio, and the range of the rounds' own ratios.
    """
    _, *speeds = [[count / seconds() for seconds in turns] for _ in range(1 + rounds)]
    ours, theirs = map(statistics.median, zip(*speeds, strict=True))
    ratios = list(itertools.starmap(operator.truediv, speeds))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return [f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}×", spread]


def quality_rows(chosen: list[Case], peers: Peers, options: argparse.Namespace) -> Rows:
    yield ["measure", "kmatch", "peer"]
    with our_worker(1) as ours, peers.worker(1) as theirs:
        for case, name in itertools.product(chosen, options.datasets):
            if case.work not in quality.NAMES:
                continue
            exact = Setting(case.checkpoint, peers.graph(case.checkpoint, FLOAT32))
            dataset, in_float32 = datasets.load(name, options.data_dir), theirs.results_of(exact)
            measure = partial(quality.measure, case.work, dataset, in_float32=in_float32)
            setting = peers.fastest(theirs, case, name)
            if not (kept := Path(f"{setting.graph}-{case.work}-{name}.json")).exists():
                kept.write_text(f"{measure(theirs.results_of(setting)):.4f}")
            own = f"{measure(ours.results_of(case.ours)):.4f}"
            yield [case.title, name, quality.NAMES[case.work], own, kept.read_text()]


def main() -> None:
    tables, names = {"speed": speed_rows, "quality": quality_rows}, list(cases(Path()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--data_dir", type=Path, required=True, help="It has each set's folder.")
    parser.add_argument("--work_dir", type=Path, required=True)
    parser.add_argument("--peers_python", required=True, help="It has peers/requirements.txt.")
    parser.add_argument("--cases", nargs="*", choices=names, default=names)
    parser.add_argument(
        "--models", nargs="+", default=[], help="Runs or exports to set beside the reranker."
    )
    parser.add_argument("--datasets", nargs="+", default=list(datasets.DATASETS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--characters", type=int, default=15_000, help="A thread's text in a turn.")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    work_dir = options.work_dir.resolve()
    export_reranker(options.data_dir, work_dir)
    chosen = [cases(work_dir)[name] for name in options.cases]
    chosen += [Case(Path(path).name, "score", "reranker", (path, INT8)) for path in options.models]
    peers = Peers(options.peers_python, work_dir / "peers", options.data_dir)
    rows = tables[options.table](chosen, peers, options)
    header = ["work", "data", *next(rows)]
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
