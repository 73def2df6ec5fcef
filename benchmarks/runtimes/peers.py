"""The int8 peers: converting each checkpoint once, and finding their fastest setting."""

import json
import math
import subprocess
import sys
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.runtimes import datasets
from benchmarks.runtimes.cases import Case
from benchmarks.runtimes.checkpoints import CHECKPOINTS, GRAPHS
from benchmarks.runtimes.work import Worker

BATCH_TOKENS = (0, 256, 1024)
TRIAL_CHARACTERS = 8_000


class Setting(NamedTuple):
    """The arguments of `benchmarks.peers.int8.Peer`."""

    checkpoint: str
    graph: str
    batch_tokens: int = 0
    streams: int = 1

    def __str__(self) -> str:
        [graph] = (key for key, file in GRAPHS.items() if file == Path(self.graph).name)
        batch = f"{self.batch_tokens} tokens" if self.batch_tokens else "1 text"
        return f"{', '.join(graph)}, {self.streams} × {batch}"


class Peers:
    """Keeps the peers' graphs and their chosen settings in `folder`."""

    def __init__(self, python: str, folder: Path, data_dir: Path) -> None:
        self._python, self._folder, self._data_dir = python, folder, data_dir

    def worker(self, cores: int) -> Worker:
        return Worker(self._python, "benchmarks.peers.int8", cores)

    def graph(self, checkpoint: str, file: str) -> str:
        """Returns the path of one of a checkpoint's graphs, after making them if need be."""
        folder = self._folder / checkpoint
        if not all((folder / each).exists() for each in GRAPHS.values()):
            folder.mkdir(parents=True, exist_ok=True)
            work = "embed" if CHECKPOINTS[checkpoint].pooling else "score"
            items = folder / "calibration.json"
            items.write_text(json.dumps(datasets.calibration(self._data_dir, work)), "utf-8")
            command = [self._python, "-m", "benchmarks.peers.int8_graphs", checkpoint]
            subprocess.run([*command, folder, items], check=True, stdout=sys.stderr)
        return str(folder / file)

    def fastest(self, worker: Worker, case: Case, dataset: str) -> Setting:
        """Returns the fastest runtime and setting for this worker, which is searched for once."""
        work = "score" if case.work == "rank" else case.work  # A peer scores every candidate.
        kept = self._folder / case.checkpoint / f"{work}-{dataset}-{worker.cores}.json"
        if not kept.exists():
            batching = [(0, 1)] if work == "single" else product(BATCH_TOKENS, {1, worker.cores})
            settings = [
                Setting(case.checkpoint, self.graph(case.checkpoint, file), *how)
                for how, file in product(batching, GRAPHS.values())
            ]
            items = datasets.load(dataset, self._data_dir).sample(work, TRIAL_CHARACTERS)
            kept.write_text(json.dumps(_race(worker, settings, work, items)))
        return Setting(*json.loads(kept.read_text())[0][1])


def _race(worker: Worker, settings: list[Setting], work: str, items: list) -> list[tuple]:
    """Returns each setting's least seconds, fastest first. The better ones get more tries."""
    seconds = dict.fromkeys(settings, math.inf)
    for finalists in (len(settings), 6, 3, 3):
        for each in sorted(seconds, key=seconds.get)[:finalists]:
            seconds[each] = min(seconds[each], worker.seconds(each, work, items))
    return sorted(zip(seconds.values(), seconds, strict=True))
