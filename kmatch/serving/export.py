"""Adding a run's model to a folder of numbered versions."""

from pathlib import Path

import tensorflow as tf

from kmatch import artifacts
from kmatch.artifacts import Run
from kmatch.serving.graph import ServingGraph

METADATA = Path("assets.extra/kmatch.json")


def export(run: Run, folder: Path, precision: str = "float32") -> Path:
    """Returns the new version's folder."""
    graph = ServingGraph.of_run(run, precision)
    numbers = [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]
    version = folder / str(max(numbers, default=0) + 1)
    with artifacts.whole(version) as draft:
        tf.saved_model.save(graph.module, str(draft), graph.signatures)
        metadata = {"format_version": artifacts.FORMAT_VERSION, **graph.task.to_dict()}
        artifacts.write_json(draft / METADATA, metadata)
    return version
