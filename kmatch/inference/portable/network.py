"""Runs a converted network on ONNX Runtime, one sequence a call and one call a core.

A call never holds two sequences, so there is no padding, and a score cannot depend on its batch.
"""

import concurrent.futures
import functools
import os
from collections.abc import Callable, Sequence

import joblib
import numpy as np
import onnxruntime

from kmatch.data.packing import Batch

STATES = "states"  # The input that holds the tokens' vectors, or the previous block's output.
_MOST_THREADS_A_CALL = 4  # One sequence's products are too small to keep more busy.


class Network:
    """A converted network, and the table whose rows are its first input.

    Args:
        whole: The serialized graph of all its layers.
        vectors: The `[vocabulary, dim]` table.
        blocks: For early exit, a graph of each block, whose output is the next one's `STATES`.
    """

    def __init__(self, whole: bytes, vectors: np.ndarray, blocks: Sequence[bytes] = ()) -> None:
        self.whole, self.vectors, self.blocks = whole, vectors, blocks
        self._graph = functools.cache(Graph)  # Each is made ready on its first use.

    def run(self, sequences: Sequence[Batch]) -> list[np.ndarray]:
        """Returns each sequence's output from the whole network."""
        if len(sequences) == 1:
            return [self.runner(threads=min(cores(), _MOST_THREADS_A_CALL))(sequences[0])]
        return on_all_cores(self.runner(), sequences)

    def runner(self, block: int | None = None, threads: int = 1) -> Callable[[Batch], np.ndarray]:
        """Returns what runs the whole network, or one block, on a sequence."""
        graph = self._graph(self.whole if block is None else self.blocks[block], threads)

        def output(sequence: Batch) -> np.ndarray:
            if STATES not in sequence:
                sequence = sequence | {STATES: self.vectors[sequence["token_ids"]].astype("f")}
            return graph.run(sequence)[0]

        return output


class Graph:
    """One ONNX graph. Several threads may run it at once."""

    def __init__(self, serialized: bytes, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.enable_mem_pattern = False  # It would keep a plan for every length that it meets.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]

    def run(self, inputs: Batch) -> list[np.ndarray]:
        return self._session.run(self._outputs, {name: inputs[name] for name in self._inputs})


def on_all_cores(
    function: Callable[[Batch], np.ndarray], sequences: Sequence[Batch]
) -> list[np.ndarray]:
    return list((map if cores() == 1 else _threads().map)(function, sequences))


@functools.cache
def cores() -> int:
    """Returns how many cores to use: `OMP_NUM_THREADS`, or else all that are allowed."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0) or joblib.cpu_count()


@functools.cache
def _threads() -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(cores(), "kmatch")
