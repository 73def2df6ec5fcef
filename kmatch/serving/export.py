"""Adding a run's model to a folder of numbered versions."""

import importlib.metadata
import re
from pathlib import Path

import tensorflow as tf

from kmatch import artifacts, backend
from kmatch.artifacts import Run
from kmatch.serving import model_card, server_files, versions
from kmatch.serving.checks import DevCheck
from kmatch.serving.graph import ServingGraph
from kmatch.serving.model import load_version
from kmatch.settings.stages import ExportSettings


def export(run: Run, folder: Path, settings: ExportSettings) -> Path:
    """Returns the new version's folder, which appears only once it has passed its checks."""
    graph = ServingGraph(run, settings.precision)
    name = re.sub(r"[^\w.-]", "_", folder.resolve().name, flags=re.ASCII)  # It goes in a URL.
    with versions.locked(folder):
        newest = versions.newest(folder)
        version = folder / str(int(newest.name) + 1 if newest else 1)
        with artifacts.whole(version) as draft:
            with backend.writing(folder):
                tf.saved_model.save(graph.module, str(draft), graph.signatures)
            written_by = {"kmatch_version": importlib.metadata.version("kmatch")}
            artifacts.write_json(draft / versions.METADATA, graph.metadata | written_by)

            check = DevCheck(run, graph, load_version(draft))
            check.require_checkpoint_scores()
            if not settings.force:
                check.require_float32_quality()
                if newest:
                    check.require_fit_to_replace(newest, settings.tolerance)

            with backend.writing(folder):
                server_files.write_warmup(draft / versions.WARMUP, name, graph.signatures)
            card = model_card.describe(run, name, graph.metadata, check.metrics)
            (draft / versions.MODEL_CARD).write_text(card, "utf-8")
            server_files.write_missing_configs(folder, name)
    return version
