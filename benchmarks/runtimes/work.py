"""A worker process, which does the same work in the same way for kmatch and for a peer.

It keeps its models loaded, so that the two sides can take turns of a second or so. Each line of
its input is a job in JSON, and each line of its output a reply. Run as a module, it is kmatch's.
"""

import functools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

TOP_K = 10


def _top_k(model: Any, lists: list) -> list:
    """Returns the position and score of each query's best candidates."""
    rankings = (model.rank(query, candidates, top_k=TOP_K) for query, candidates in lists)
    return [[(at, score) for at, _, score in ranking] for ranking in rankings]


WORK: dict[str, Callable[[Any, list], Any]] = {
    "score": lambda model, pairs: model.score(pairs),
    "single": lambda model, pairs: [model.score([pair]) for pair in pairs],
    "embed": lambda model, texts: model.embed(texts),
    "rank": _top_k,
}


class Reply(NamedTuple):
    seconds: float
    results: list


class Worker:
    """Starts `module` with the interpreter `python`, on the first `cores` of this process's."""

    def __init__(self, python: str, module: str, cores: int) -> None:
        self.cores = cores
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        command = ["taskset", "--cpu-list", allowed, python, "-m", module]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, text=True, **pipes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def do(self, model: tuple, work: str, items: list) -> Reply:
        """Does one kind of `WORK`. `model` has the arguments that load the model."""
        print(json.dumps([model, work, items]), file=self._process.stdin, flush=True)
        return Reply(*json.loads(self._process.stdout.readline()))

    def seconds(self, model: tuple, work: str, items: list) -> float:
        return self.do(model, work, items).seconds

    def results_of(self, model: tuple) -> Callable[[str, list], list]:
        return lambda work, items: self.do(model, work, items).results


def serve(load: Callable[..., Any]) -> None:
    """Does jobs until its input ends. The time leaves out loading a model, and the pipes."""
    load = functools.cache(load)
    for line in sys.stdin:
        arguments, work, items = json.loads(line)
        model = load(*arguments)
        items = [item if isinstance(item, str) else tuple(item) for item in items]
        start = time.perf_counter()
        results = WORK[work](model, items)
        reply = Reply(time.perf_counter() - start, results)
        print(json.dumps(reply, default=lambda array: array.tolist()), flush=True)


if __name__ == "__main__":
    import kmatch  # The peers' environment has none.

    serve(kmatch.load)
