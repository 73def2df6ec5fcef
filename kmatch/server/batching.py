"""Sharing the computing threads among requests, in turns of about half a second.

A turn starts as soon as a thread is free, with the rows that are waiting by then. So an idle
server adds no wait, and a busy one gets large batches. A request that needs more than one turn
waits in a lane of its own, and the two lanes alternate, so it cannot hold up the small ones.
"""

import asyncio
import dataclasses
import itertools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

from kmatch.server.metrics import Metrics
from kmatch.server.refusal import Refusal

Row = tuple[Any, ...]  # The inputs for one result, such as a pair's two texts.

TURN_SECONDS = 0.5
THREADS = 2  # One batch cannot keep all cores busy, as when it is being tokenized.
_MEMORY = 0.8  # The weight that earlier turns keep in an operation's speed, at each new turn.
_READ_CHARACTERS = 2000  # Models cut long texts, so more characters than these add little work.
_ROW_CHARACTERS = 20  # Even a blank row is as much work as this many characters.


def text_size(row: Row) -> int:
    """Estimates the work of a row, in characters."""
    texts = (value for value in row if isinstance(value, str))
    return _ROW_CHARACTERS + sum(min(len(text), _READ_CHARACTERS) for text in texts)


def query_size(row: Row) -> int:
    """Estimates the work of a search, most of which is in its candidates and not in its query."""
    return _READ_CHARACTERS + text_size(row)


class Operation:
    """One thing that a model does to many rows at once. It learns how many fit in a turn.

    Args:
        compute: Returns a result for each row, which must not depend on the other rows.
        size_of: Estimates a row's work, in any unit.
    """

    def __init__(
        self,
        compute: Callable[[list[Row]], Sequence[Any]],
        size_of: Callable[[Row], int] = text_size,
    ) -> None:
        self._compute, self.size_of = compute, size_of
        self._size = self._seconds = 0.0

    @property
    def turn_size(self) -> float:
        """How much work fits in a turn, at the recent speed. It is 0 before the first call."""
        return TURN_SECONDS * self._size / self._seconds if self._seconds else 0

    def __call__(self, rows: list[Row]) -> Sequence[Any]:
        start = time.perf_counter()
        results = self._compute(rows)
        self._size = _MEMORY * self._size + sum(map(self.size_of, rows))
        self._seconds = _MEMORY * self._seconds + time.perf_counter() - start
        return results


class _Job:
    """A request's rows. They go longest first, so that a turn's texts need little padding."""

    def __init__(self, operation: Operation, rows: list[Row]) -> None:
        self.operation, self.rows = operation, rows
        self.sizes = list(map(operation.size_of, rows))
        self.waiting = sorted(range(len(rows)), key=self.sizes.__getitem__)  # The last is next.
        self.results: dict[int, Any] = {}
        self.done: asyncio.Future[list[Any]] = asyncio.get_running_loop().create_future()


_Turn = dict[_Job, list[int]]  # The positions of the rows to compute, in each job.


@dataclasses.dataclass
class _Lane:
    jobs: dict[_Job, None] = dataclasses.field(default_factory=dict)  # An ordered set.
    texts: int = 0

    def next_turn(self) -> _Turn:
        """Fills a turn from the first job, and then from others that have the same operation."""
        first, turn = next(iter(self.jobs)), {}
        room = max(first.operation.turn_size, 1)
        for job in self.jobs:
            if room <= 0:
                break
            if job.operation is first.operation:
                turn[job] = taken = list[int]()
                while job.waiting and room > 0:
                    taken.append(job.waiting.pop())
                    room -= job.sizes[taken[-1]]
        for job in turn:
            if job is first or not job.waiting:
                del self.jobs[job]
        if first.waiting:
            self.jobs[first] = None  # It goes on after the others have had a turn.
        return turn


class Batcher:
    """Queues the work of requests. Its state belongs to the event loop, so it needs no lock.

    Args:
        max_queue: The most texts that each lane may hold.
        metrics: Where to record the queue and the turns.
    """

    def __init__(self, max_queue: int, metrics: Metrics) -> None:
        self._max_queue, self._metrics = max_queue, metrics
        self._small, self._large = _Lane(), _Lane()
        self._arrived = asyncio.Event()
        metrics.queued_texts.set_function(lambda: self._small.texts + self._large.texts)

    async def run(self, operation: Operation, rows: list[Row], texts: int) -> list[Any]:
        """Returns each row's result. The rows count as `texts` towards the limit on the queue.

        If the caller is cancelled, the rows that still wait are dropped.
        """
        if not rows:
            return []
        job = _Job(operation, rows)
        lane = self._small if sum(job.sizes) <= operation.turn_size else self._large
        if lane.texts + texts > self._max_queue:
            message = f"The server is busy, with {lane.texts:,} texts waiting. Try again shortly."
            raise Refusal(message, HTTPStatus.TOO_MANY_REQUESTS)
        lane.jobs[job] = None
        lane.texts += texts
        self._arrived.set()
        try:
            return await job.done
        finally:
            lane.jobs.pop(job, None)
            lane.texts -= texts

    async def work(self) -> None:
        """Computes turns on a thread of its own until it is cancelled. Several may run at once."""
        with ThreadPoolExecutor(1, "kmatch-model") as thread:
            for lane in itertools.cycle([self._small, self._large]):
                if not (self._small.jobs or self._large.jobs):
                    self._arrived.clear()
                    await self._arrived.wait()
                if lane.jobs:
                    await self._compute(lane.next_turn(), thread)

    async def _compute(self, turn: _Turn, thread: ThreadPoolExecutor) -> None:
        operation = next(iter(turn)).operation
        places = [(job, at) for job, taken in turn.items() for at in taken]
        rows = [job.rows[at] for job, at in places]
        try:
            results = await asyncio.get_running_loop().run_in_executor(thread, operation, rows)
            for (job, at), result in zip(places, results, strict=True):
                job.results[at] = result
        except Exception as error:
            for job, taken in turn.items():
                if len(turn) > 1:  # One request's rows must not fail another's.
                    await self._compute({job: taken}, thread)
                elif not job.done.done():
                    job.done.set_exception(error)
            return
        self._metrics.batch_rows.observe(len(rows))
        for job in turn:
            if len(job.results) == len(job.rows) and not job.done.done():
                job.done.set_result([job.results[at] for at in range(len(job.rows))])
