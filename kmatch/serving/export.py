"""Exporting a run as a SavedModel, into a folder of numbered versions."""

import importlib.metadata
from pathlib import Path

import tensorflow as tf

from kmatch import backend
from kmatch.inference.graph import ServingGraph
from kmatch.inference.model import Model
from kmatch.inference.sources import RunSource, SavedModelSource
from kmatch.search.candidates import CandidatesFile
from kmatch.search.opening import keep_in_export, served_answers, with_cutoff
from kmatch.serving import model_card, server_files
from kmatch.serving.checks import DevCheck
from kmatch.serving.match import add_match
from kmatch.settings.stages import ExportSettings
from kmatch.storage import artifacts, exports
from kmatch.storage.results import fractions
from kmatch.storage.run import Run


def export_saved_model(
    run: Run,
    folder: Path,
    settings: ExportSettings,
    candidates: CandidatesFile | None,
) -> Path:
    """Exports the run as the next version in `folder`, and returns that version's path.

    The version appears only once its checks pass. With `candidates`, it gets a `match` signature.
    """
    source = RunSource(run.root)
    name = exports.served_name(folder)
    # Recent GPUs round float32 products to TF32, by more than the checks allow.
    with tf.device("/CPU:0"):
        graph, faq = ServingGraph.of_run(source, settings.precision, settings.threshold), None
        graph.metadata["kmatch_version"] = importlib.metadata.version("kmatch")
        graph.metadata["input_digests"] = source.input_digests()
        if candidates:
            faq = with_cutoff(Model(source, graph.metadata, graph.runtime), candidates, settings)
            add_match(graph, faq, served_answers(faq, settings))

        with exports.locked(folder):
            newest, version = exports.newest(folder), exports.next_version(folder)
            with artifacts.whole(version) as draft:
                with backend.writing(folder):
                    tf.saved_model.save(graph.module, str(draft), graph.signatures)
                exports.write_metadata(draft, graph.metadata, source.side_checksums())
                if faq and candidates:
                    keep_in_export(draft, faq, candidates, settings)

                check = DevCheck(run, graph, Model.load(SavedModelSource(draft)))
                check.require_all(faq, newest, settings)
                if settings.threshold is not None:  # The checkpoint's metrics are for its own.
                    graph.metadata["dev_metrics"] = fractions(check.metrics)
                    exports.write_metadata(draft, graph.metadata, source.side_checksums())

                with backend.writing(folder):
                    server_files.write_warmup(exports.warmup_file(draft), name, graph.signatures)
                card = model_card.describe(run, name, graph.metadata, check.metrics)
                exports.model_card(draft).write_text(card, "utf-8")
                exports.write_missing_configs(folder, *server_files.configs(name))
    return version
