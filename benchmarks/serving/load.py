"""Compares the server's speed with the model's own, and with a peer's. Prints a Markdown table.

    python -m benchmarks.serving.load --model=saved_models/reranker --data_dir=WikiQACorpus

A peer is a server that you have started on this machine, with a rerank API like Cohere's.
"""

import argparse
import asyncio
import statistics
import time
from pathlib import Path

import numpy as np

import kmatch
from benchmarks.serving.client import Connection, Request, requests_of, send_all, server
from benchmarks.workloads import seconds
from kmatch.inference.model import Model

CLIENTS, ROUTE = 16, "/v2/rerank"
# The documents and the `top_n` of each kind of request.
WORKLOADS = {"top 10 of 100": (100, 10), "10 documents": (10, 10), "1 document": (1, 1)}
SINGLE_CALLS = 200


def own_seconds(model: Model, requests: list[Request]) -> float:
    """Times the model's fastest way: `rank` if it can exit early, or else one call of `score`."""
    if model.early_exit and requests[0].top_n < len(requests[0].documents):
        return seconds(lambda: [model.rank(*request) for request in requests])
    return seconds(model.score, [pair for request in requests for pair in request.pairs])


def served_seconds(port: int, route: str, requests: list[Request], waits: list[float]) -> float:
    """Times all the requests, and adds the time of each to `waits`."""
    return seconds(lambda: waits.extend(asyncio.run(send_all(port, route, requests, CLIENTS))))


async def added_seconds(model: Model, port: int, requests: list[Request]) -> float:
    """Returns the median of how much longer one pair takes over HTTP than in this process."""
    added = []
    async with Connection(port) as connection:
        for request in requests * 2:  # The first pass warms up each size of pair on both sides.
            start = time.perf_counter()
            await connection.call(ROUTE, request._asdict())
            added.append(time.perf_counter() - start - seconds(model.score, request.pairs))
    return statistics.median(added[len(requests) :])


def print_workload(name: str, model: Model, routes: dict[str, tuple[int, str]], options) -> None:
    """Times the model and each server in turns. A first, short round warms them up."""
    documents, top_n = WORKLOADS[name]
    count = options.pairs // documents
    times, waits = ({key: [] for key in ["own", *routes]} for _ in range(2))
    for seed in range(options.rounds + 1):
        size = count if seed else 1 + count // 4
        requests = requests_of(options.data_dir, size, documents, top_n, seed)
        times["own"].append(own_seconds(model, requests))
        for key, route in routes.items():
            times[key].append(served_seconds(*route, requests, waits[key] if seed else []))
    speeds = {key: count * documents / statistics.median(each[1:]) for key, each in times.items()}
    for key in routes:
        p50, p99 = 1000 * np.percentile(waits[key], [50, 99])
        figures = (
            f"{speeds[key]:,.0f} | {speeds[key] / speeds['own']:.0%} | {p50:,.0f} | {p99:,.0f}"
        )
        print(f"| {name} | {key} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    parser.add_argument("--pairs", type=int, default=4800, help="The pairs of one measurement.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workload", choices=WORKLOADS, action="append")
    parser.add_argument("--peer_port", type=int)
    parser.add_argument("--peer_route", default="/rerank")
    options = parser.parse_args()

    model = kmatch.load(options.model)
    with server(options.model) as port:
        routes = {"kmatch": (port, ROUTE)}
        if options.peer_port:
            routes["peer"] = options.peer_port, options.peer_route
        print("| request | server | pairs a second | of the model's own | p50, ms | p99, ms |")
        print("|---|---|---|---|---|---|")
        for name in options.workload or WORKLOADS:
            print_workload(name, model, routes, options)
        singles = requests_of(options.data_dir, SINGLE_CALLS, 1, 1, seed=0)
        added = asyncio.run(added_seconds(model, port, singles))
        print(f"\nWith one client, the server adds {1000 * added:.1f} ms.")


if __name__ == "__main__":
    main()
