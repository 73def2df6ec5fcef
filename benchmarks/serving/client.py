"""Starts a server in a process of its own, and calls it with a client that takes little CPU."""

import asyncio
import contextlib
import json
import os
import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

from benchmarks import workloads
from benchmarks.commands import stage
from kmatch.settings.serve import KEY_VARIABLE


class Request(NamedTuple):
    query: str
    documents: list[str]
    top_n: int

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(self.query, document) for document in self.documents]


def requests_of(data_dir: Path, count: int, documents: int, top_n: int, seed: int) -> list[Request]:
    """Draws requests from the questions and sentences of WikiQA's dev split."""
    questions, sentences = map(sorted, map(set, zip(*workloads.dev_pairs(data_dir), strict=True)))
    draw = random.Random(seed)
    return [
        Request(draw.choice(questions), draw.sample(sentences, documents), top_n)
        for _ in range(count)
    ]


@contextlib.contextmanager
def server(model: object, *flags: str) -> Iterator[int]:
    """Runs `kmatch serve` on the loopback address, and yields its port."""
    command = stage("serve", f"--model={model}", "--port=0", *flags)
    environment = os.environ | {KEY_VARIABLE: ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Listening"))
            yield int(re.search(r"127\.0\.0\.1:(\d+)", line)[1])
        finally:
            process.terminate()


class Connection:
    """One HTTP connection that is kept alive. A general client would compete for the cores."""

    def __init__(self, port: int) -> None:
        self._port = port

    async def __aenter__(self) -> Self:
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._writer.close()

    async def call(self, path: str, body: Any = None) -> tuple[int, bytes]:
        """Posts `body`, or gets `path` if there is none. Returns the reply's status and body."""
        method, sent = ("GET", b"") if body is None else ("POST", json.dumps(body).encode())
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(sent)}\r\n"
        self._writer.write(f"{head}Content-Type: application/json\r\n\r\n".encode() + sent)
        reply = await self._reader.readuntil(b"\r\n\r\n")
        length = int(re.search(rb"(?i)content-length: (\d+)", reply)[1])
        return int(reply.split()[1]), await self._reader.readexactly(length)


async def send_all(port: int, path: str, requests: list[Request], clients: int) -> list[float]:
    """Sends the requests, each client its next as soon as it is answered. Returns their seconds."""
    waiting, seconds, now = iter(requests), [], asyncio.get_running_loop().time

    async def client() -> None:
        async with Connection(port) as connection:
            for request in waiting:
                start = now()
                status, reply = await connection.call(path, request._asdict())
                assert status == 200, reply
                seconds.append(now() - start)

    await asyncio.gather(*(client() for _ in range(clients)))
    return seconds
