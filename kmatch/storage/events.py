"""Writes TensorBoard's event files with its own package, so that JAX needs no TensorFlow."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.histogram.summary_v2 import histogram_pb
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.summary.writer.record_writer import RecordWriter


class EventFile:
    """Appends events unbuffered, so a full disk raises `OSError`. No folder discards them."""

    def __init__(self, folder: Path | None) -> None:
        path = Path(os.devnull)
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / f"events.out.tfevents.{time.time_ns()}"
        self._records = RecordWriter(path.open("wb"))
        self._write(file_version="brain.Event:2")

    def settings(self, step: int, values: dict[str, Any]) -> None:
        self._write(step=step, summary=hparams_pb(values))

    def scalars(self, step: int, values: dict[str, Any]) -> None:
        for name, value in values.items():
            self._write(step=step, summary=scalar_pb(name, float(value)))

    def histogram(self, step: int, name: str, values: np.ndarray) -> None:
        self._write(step=step, summary=histogram_pb(name, values))

    def close(self) -> None:
        self._records.close()

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._records.flush()
