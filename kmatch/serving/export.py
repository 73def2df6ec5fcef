"""Exporting a run as a SavedModel, into a folder of numbered versions."""

import importlib.metadata
import re
from pathlib import Path

import tensorflow as tf

from kmatch import backend
from kmatch.inference.graph import ServingGraph
from kmatch.inference.model import Model
from kmatch.inference.sources import RunSource, SavedModelSource
from kmatch.search.candidates import CandidatesFile
from kmatch.search.cutoff import find_cutoff
from kmatch.search.faq import FAQ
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
    encoder: Model | None,
) -> Path:
    """Exports the run as the next version in `folder`, and returns that version's path.

    The version appears only once its checks pass. With `candidates`, it gets a `match` signature,
    whose shortlist `encoder` may pick.
    """
    source = RunSource(run.root)
    name = re.sub(r"[^\w.-]", "_", folder.resolve().name, flags=re.ASCII)  # It goes in a URL.
    # Recent GPUs round float32 products to TF32, by more than the checks allow.
    with tf.device("/CPU:0"):
        graph, faq = ServingGraph.of_run(source, settings.precision, settings.threshold), None
        graph.metadata["kmatch_version"] = importlib.metadata.version("kmatch")
        graph.metadata["input_digests"] = source.input_digests()
        if candidates:
            model = Model(source, graph.metadata, graph.runtime)
            faq = FAQ(model, encoder, candidates.texts, settings)
            faq.cutoff = find_cutoff(faq, settings, candidates)
            add_match(graph, faq, candidates.answers)

        with exports.locked(folder):
            newest, version = exports.newest(folder), exports.next_version(folder)
            with artifacts.whole(version) as draft:
                with backend.writing(folder):
                    tf.saved_model.save(graph.module, str(draft), graph.signatures)
                exports.write_metadata(draft, graph.metadata, source.side_checksums())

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
