"""Overloads the server while versions change and clients hang up, and checks every reply.

    python -m benchmarks.serving.soak saved_models/faq/1 saved_models/faq/2 --data_dir=WikiQACorpus

The two versions must give different scores. It exits with 1 if anything went wrong.
"""

import argparse
import asyncio
import collections
import json
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import kmatch
from benchmarks.serving.client import Connection, Request, requests_of, send_all, server
from kmatch.server.reranking import relevance

ROUTE, OVERLOAD, DROPPED_SHARE = "/v2/rerank", 2, 0.05
# How many distinct requests there are of each size and `top_n`.
MIX = {(1, 1): 20, (10, 10): 20, (100, 10): 10, (300, 10): 1}
LIMITS = "--max_texts=300", "--max_queue=600"  # They keep a wait well under `LOST_SECONDS`.
# Which of the two models each version is. The missing number is the damaged version.
MODEL_OF_VERSION, DAMAGED = {1: 0, 2: 1, 3: 0, 5: 1}, 4
LOST_SECONDS = 120
MOST_GROWTH = 1.1


class Soak:
    """Holds the right scores, and counts the outcomes."""

    def __init__(self, exports: list[Path], folder: Path, data_dir: Path) -> None:
        self.exports, self.folder = exports, folder
        self.requests = [
            request for size, n in MIX.items() for request in requests_of(data_dir, n, *size, 0)
        ]
        self.scores = [
            [relevance(model.score(r.pairs), model.calibrated_task) for r in self.requests]
            for model in map(kmatch.load, exports)
        ]
        self.outcomes: collections.Counter[str] = collections.Counter()
        self.megabytes: dict[int, list[float]] = collections.defaultdict(list)  # By live version.
        self.live = self.published = 1
        self.offered = self.answered = 0  # These count documents.
        self.publish(1)

    def publish(self, version: int) -> None:
        """Copies a version into place file by file, as a careless deployment would."""
        source = self.exports[MODEL_OF_VERSION.get(version, 1)]
        self.published = version
        copy = shutil.copyfile if version != DAMAGED else copy_damaged
        shutil.copytree(source, self.folder / str(version), copy_function=copy)

    async def send(self, port: int, at: int, patience: float | None) -> None:
        """Sends one request. With `patience`, it hangs up after that many seconds."""
        live_before, documents = self.live, len(self.requests[at].documents)
        self.offered += documents
        try:
            async with asyncio.timeout(patience or LOST_SECONDS), Connection(port) as connection:
                status, reply = await connection.call(ROUTE, self.requests[at]._asdict())
        except TimeoutError:
            outcome = "dropped on purpose" if patience else "FAULT: lost"
        except (OSError, asyncio.IncompleteReadError):
            outcome = "FAULT: lost"
        else:
            outcome = "refused as busy" if status == 429 else f"FAULT: status {status}"
            if status == 200:
                self.answered += documents
                models = (
                    m for v, m in MODEL_OF_VERSION.items() if live_before <= v <= self.published
                )
                results = json.loads(reply)["results"]
                right = any(
                    is_right(self.requests[at], results, self.scores[m][at]) for m in models
                )
                outcome = "right" if right else "FAULT: wrong score"
        self.outcomes[outcome] += 1

    async def watch(self, port: int) -> None:
        async with Connection(port) as connection:
            while True:
                page = (await connection.call("/metrics"))[1].decode()
                gauges = dict(re.findall(r"^(\w+)\S* (\S+)$", page, re.M))
                self.live = int(float(gauges["kmatch_live_version"]))
                self.megabytes[self.live].append(
                    float(gauges["process_resident_memory_bytes"]) / 1e6
                )
                await asyncio.sleep(0.5)

    async def run(self, port: int, seconds: float) -> None:
        start, sizes = time.monotonic(), [len(request.documents) for request in self.requests]
        await send_all(port, ROUTE, self.requests, clients=4)  # More could overfill the queue.
        capacity = sum(sizes) / (time.monotonic() - start)  # It is in documents a second.

        draw, watcher = random.Random(0), asyncio.create_task(self.watch(port))
        due = start = time.monotonic()
        async with asyncio.TaskGroup() as senders:
            while due < start + seconds:
                if due > start + seconds * self.published / max(MODEL_OF_VERSION):
                    await asyncio.to_thread(self.publish, self.published + 1)
                patience = draw.uniform(0.001, 0.3) if draw.random() < DROPPED_SHARE else None
                senders.create_task(self.send(port, draw.randrange(len(self.requests)), patience))
                # A server with a full queue can be faster than it first was.
                capacity = max(capacity, self.answered / (time.monotonic() - start + 1))
                due += draw.expovariate(OVERLOAD * capacity / statistics.mean(sizes))
                await asyncio.sleep(due - time.monotonic())
        watcher.cancel()

    def faults(self) -> list[str]:
        """Prints what happened, and returns what was wrong with it."""
        levels = {version: statistics.median(each) for version, each in self.megabytes.items()}
        print(*(f"{count:,} {outcome}" for outcome, count in self.outcomes.items()), sep="\n")
        print(
            *(f"Version {version}: {level:,.0f} MB" for version, level in levels.items()), sep="\n"
        )
        print(f"It was sent {self.offered / self.answered:.1f} times the documents it answered.")
        faults = [outcome for outcome in self.outcomes if outcome.startswith("FAULT")]
        if list(levels) != list(MODEL_OF_VERSION):
            return [*faults, "Other versions went live than the sound ones."]
        if levels[5] > MOST_GROWTH * levels[2]:  # These two are the same model, after a swap.
            faults.append("Memory grew.")
        if not self.outcomes["refused as busy"]:
            faults.append("The queue never filled, so run it for longer.")
        return faults


def copy_damaged(source: str, target: str) -> None:
    """Copies a file. If it is large, a stretch in its middle is inverted."""
    content = np.fromfile(source, np.uint8)
    if len(content) > 50_000:
        content[len(content) // 2 :][:1000] ^= 0xFF
    content.tofile(target)


def is_right(request: Request, results: list[dict], scores: np.ndarray) -> bool:
    """Whether the results are as many as were asked for, in order, each with its own score."""
    given = [result["relevance_score"] for result in results]
    own = scores[list(dict.fromkeys(result["index"] for result in results))]
    is_in_order = len(own) == request.top_n and given == sorted(given, reverse=True)
    return is_in_order and np.allclose(given, own, rtol=1e-4, atol=1e-7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", type=Path, nargs=2, help="Two versions' folders.")
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    parser.add_argument("--seconds", type=float, default=600)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(options.exports, Path(folder), options.data_dir)
        with server(folder, *LIMITS) as port:
            asyncio.run(soak.run(port, options.seconds))
    sys.exit("\n".join(soak.faults()) or 0)


if __name__ == "__main__":
    main()
