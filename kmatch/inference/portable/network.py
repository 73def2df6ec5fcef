"""Runs a converted network on ONNX Runtime, one sequence a call and one call a core.

A call never holds two sequences, so there is no padding, and a score cannot depend on its batch.
"""

import concurrent.futures
import functools
import os
from collections.abc import Sequence

import joblib
import numpy as np
import onnxruntime

from kmatch.data.packing import Batch

STATES = "states"  # The input that holds the tokens' vectors, or the last stage's output.
_MOST_THREADS_A_CALL = 4  # One sequence's products are too small to keep more busy.


class Network:
    """A chain of ONNX graphs, of which each one's output is the next one's `STATES`.

    Args:
        stages: The serialized graphs.
        vectors: The `[vocabulary, dim]` table whose rows are the first stage's `STATES`.
    """

    def __init__(self, stages: list[bytes], vectors: np.ndarray) -> None:
        self.stages, self.vectors = stages, vectors
        self._for_one_core = [Graph(stage) for stage in stages]

    @functools.cached_property
    def _for_several_cores(self) -> list["Graph"]:
        return [Graph(stage, min(cores(), _MOST_THREADS_A_CALL)) for stage in self.stages]

    def run(self, sequences: Sequence[Batch], stages: slice = slice(None)) -> list[np.ndarray]:
        """Returns each sequence's output. To resume after a stage, put its output in `STATES`."""
        is_alone = len(sequences) == 1 and cores() > 1
        graphs = (self._for_several_cores if is_alone else self._for_one_core)[stages]

        def output(sequence: Batch) -> np.ndarray:
            inputs = self.inputs_of(sequence)
            for graph in graphs:
                [inputs[STATES]] = graph.run(inputs)
            return inputs[STATES]

        return list((map if is_alone or cores() == 1 else _threads().map)(output, sequences))

    def inputs_of(self, sequence: Batch) -> Batch:
        if STATES in sequence:
            return dict(sequence)
        return sequence | {STATES: self.vectors[sequence["token_ids"]].astype(np.float32)}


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


@functools.cache
def cores() -> int:
    """Returns how many cores to use: `OMP_NUM_THREADS`, or else all that the process may."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or joblib.cpu_count())


@functools.cache
def _threads() -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(cores(), "kmatch")
