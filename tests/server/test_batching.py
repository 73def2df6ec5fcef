"""The queue, with operations that record their batches and run at a made-up speed."""

import asyncio
import random

import pytest

from kmatch.server.batching import Batcher, Operation
from kmatch.server.metrics import Metrics
from kmatch.server.refusal import Refusal


class Doubling(Operation):
    """Ten rows fill its turn. It fails on a negative number."""

    turn_size = 10

    def __init__(self, batches):
        super().__init__(self.double, lambda row: 1)
        self.batches = batches

    def double(self, rows):
        self.batches.append([number for (number,) in rows])
        if min(rows) < (0,):
            raise ArithmeticError
        return [2 * number for (number,) in rows]


def outcomes(requests, max_queue=10_000, cancelled=(), threads=1):
    """Queues each request, an operation and its numbers, before any work starts."""

    async def run():
        batcher = Batcher(max_queue, metrics := Metrics())
        tasks = [
            asyncio.create_task(batcher.run(operation, [(n,) for n in numbers], len(numbers)))
            for operation, numbers in requests
        ]
        await asyncio.sleep(0)
        for at in cancelled:
            tasks[at].cancel()
        workers = [asyncio.create_task(batcher.work()) for _ in range(threads)]
        results = await asyncio.gather(*tasks, return_exceptions=True)
        assert not any(worker.done() for worker in workers)
        assert metrics.registry.get_sample_value("kmatch_queued_texts") == 0
        return results

    return asyncio.run(run())


def test_requests_that_wait_together_share_a_batch_with_their_own_operation():
    first, second = Doubling(batches := []), Doubling(batches)
    assert outcomes([(first, [1]), (second, [2]), (first, [3])]) == [[2], [4], [6]]
    assert batches == [[1, 3], [2]]


@pytest.mark.parametrize("seed", range(5))
def test_every_request_gets_its_own_results_in_order(seed):
    draw, batches = random.Random(seed), []
    operations = [Doubling(batches), Doubling(batches)]
    requests = [
        (draw.choice(operations), draw.sample(range(1000), draw.choice([0, 1, 3, 10, 11, 45])))
        for _ in range(30)
    ]
    doubled = [[2 * n for n in numbers] for _, numbers in requests]
    assert outcomes(requests, threads=1 + seed) == doubled
    assert max(map(len, batches)) == 10
    assert sum(map(len, batches)) == sum(len(numbers) for _, numbers in requests)


def test_huge_requests_hold_up_neither_small_ones_nor_each_other():
    operation = Doubling(batches := [])
    small = [(operation, [4] * 10)] * 3
    outcomes([(operation, [1] * 500), (operation, [2] * 500), (operation, [3] * 20), *small])
    assert [batch[0] for batch in batches[:9]] == [4, 1, 4, 2, 4, 3, 1, 2, 3]


def test_a_full_lane_refuses_only_requests_of_its_own_size():
    operation = Doubling([])
    requests = [(operation, [1] * size) for size in (15, 15, 10, 10, 1)]
    statuses = [isinstance(each, Refusal) and each.status for each in outcomes(requests, 20)]
    assert statuses == [False, 429, False, False, 429]


def test_a_failure_reaches_only_the_request_that_caused_it():
    operation = Doubling([])
    good, bad, other = outcomes([(operation, [1]), (operation, [2, -1]), (operation, [3])])
    assert (good, type(bad), other) == ([2], ArithmeticError, [6])


def test_a_cancelled_request_is_not_computed():
    operation = Doubling(batches := [])
    assert outcomes([(operation, [1] * 50), (operation, [2])], cancelled=[0])[1] == [4]
    assert batches == [[2]]


def test_a_turn_follows_the_measured_speed(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("kmatch.server.batching.time.perf_counter", lambda: clock[0])

    def compute(rows):
        clock[0] += sum(seconds for (seconds,) in rows)
        return rows

    operation = Operation(compute, lambda row: 1)
    operation([(0.001,)] * 100)
    assert operation.turn_size == pytest.approx(500)
    for _ in range(40):
        operation([(0.01,)] * 25)
    assert operation.turn_size == pytest.approx(50, rel=0.01)
