"""Runs a converted checkpoint from raw text in OpenVINO or ONNX Runtime, as a worker."""

import functools
import os
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.peers import no_telemetry  # noqa: F401

# isort: split
import numpy as np
import onnxruntime
import openvino
from tokenizers import Encoding, Tokenizer

from benchmarks.runtimes import work
from benchmarks.runtimes.checkpoints import CHECKPOINTS

FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}

Network = Callable[[dict[str, np.ndarray]], np.ndarray]


@functools.cache
def load_network(graph: Path, streams: int) -> Network:
    """Returns a function that `streams` threads may call at once. They share the cores."""
    cores = len(os.sched_getaffinity(0))
    if graph.suffix == ".onnx":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores // streams
        session = onnxruntime.InferenceSession(graph, options)
        return lambda inputs: session.run(None, inputs)[0]

    settings = {"INFERENCE_NUM_THREADS": cores, "NUM_STREAMS": streams}
    model, idle = openvino.Core().compile_model(graph, "CPU", settings), queue.SimpleQueue()
    for _ in range(streams):
        idle.put(model.create_infer_request())

    def infer(inputs: dict[str, np.ndarray]) -> np.ndarray:
        request = idle.get()
        output = request.infer(inputs, share_inputs=True)[0]
        idle.put(request)
        return output

    return infer


class Peer:
    """Has the `score`, `embed` and `rank` of a kmatch model.

    Args:
        checkpoint: A key of `CHECKPOINTS`.
        graph: One of the files that `int8_graphs` wrote.
        batch_tokens: The most tokens in a batch, with its padding. With 0, each text goes alone.
        streams: How many batches run at once.
    """

    def __init__(self, checkpoint: str, graph: str, batch_tokens: int, streams: int) -> None:
        self._checkpoint, self._batch_tokens = CHECKPOINTS[checkpoint], batch_tokens
        self._network = load_network(Path(graph), streams)
        self._map = ThreadPoolExecutor(streams).map if streams > 1 else map
        self._tokenizer = Tokenizer.from_file(str(Path(graph).with_name("tokenizer.json")))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._checkpoint.max_length)

    def score(self, items: list) -> np.ndarray:
        encodings = self._tokenizer.encode_batch_fast(items)
        order = np.argsort([-len(encoding) for encoding in encodings])
        batches = self._batches([encodings[at] for at in order])
        return np.concatenate(list(self._map(self._run, batches)))[np.argsort(order)]

    embed = score  # An encoder's graph ends in its pooling.

    def rank(self, query: str, candidates: list[str], top_k: int) -> list[tuple[int, str, float]]:
        scores = self.score([(query, candidate) for candidate in candidates])
        best = np.argsort(-scores)[:top_k].tolist()
        return [(at, candidates[at], float(scores[at])) for at in best]

    def _batches(self, longest_first: list[Encoding]) -> Iterator[list[Encoding]]:
        start = 0
        while start < len(longest_first):
            size = max(1, self._batch_tokens // len(longest_first[start]))
            yield longest_first[start : start + size]
            start += size

    def _run(self, batch: list[Encoding]) -> np.ndarray:
        for encoding in batch[1:]:
            encoding.pad(len(batch[0]))
        return self._network(
            {
                name: np.array([getattr(encoding, FIELDS[name]) for encoding in batch])
                for name in self._checkpoint.inputs
            }
        )


if __name__ == "__main__":
    work.serve(Peer)
