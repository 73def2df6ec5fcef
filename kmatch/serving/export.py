"""Exporting a run into a folder of numbered versions, in either of the formats that are served."""

import importlib.metadata
from pathlib import Path

import tensorflow as tf

from kmatch import backend
from kmatch.inference.description import describe
from kmatch.inference.graph import require_tensorflow_backend
from kmatch.inference.model import Model
from kmatch.inference.sources import RunSource
from kmatch.inference.sources.exported import export_at
from kmatch.search.candidates import CandidatesFile
from kmatch.search.opening import keep_in_export
from kmatch.serving import model_card
from kmatch.serving.checks import DevCheck
from kmatch.serving.portable import PortableWriter
from kmatch.serving.saved_model import SavedModelWriter
from kmatch.serving.writer import Writer
from kmatch.settings.stages import ExportSettings
from kmatch.settings.training import INT8
from kmatch.storage import artifacts, exports
from kmatch.storage.results import fractions
from kmatch.storage.run import Run

WRITERS: dict[str, type[Writer]] = {"savedmodel": SavedModelWriter, "portable": PortableWriter}


def export_version(
    run: Run, folder: Path, settings: ExportSettings, candidates: CandidatesFile | None
) -> Path:
    """Exports the run as the next version in `folder`, and returns that version's path.

    The version appears only once its checks pass. With `candidates`, it holds them as an FAQ.
    """
    require_tensorflow_backend()
    # Recent GPUs round float32 products to TF32, by more than the checks allow.
    with tf.device("/CPU:0"):
        writer = _writer(run, settings, candidates)
        metadata, name = writer.metadata, exports.served_name(folder)
        sides = writer.source.side_checksums()
        with exports.locked(folder):
            newest, version = exports.newest(folder), exports.next_version(folder)
            with artifacts.whole(version) as draft:
                with backend.writing(folder):
                    writer.write(draft, name)
                if writer.faq and candidates:
                    keep_in_export(draft, writer.faq, candidates, settings)
                exports.write_metadata(draft, metadata, sides)

                check = DevCheck(run, writer.checkpoint, Model.load(export_at(draft)))
                check.require_all(writer.faq, newest, settings)
                # The checkpoint's metrics are for its own threshold, and were not made in int8.
                if settings.threshold is not None or metadata["precision"] == INT8:
                    metadata["dev_metrics"] = fractions(check.metrics)
                writer.finish(draft, folder)
                exports.write_metadata(draft, metadata, sides)
                card = model_card.describe(run, name, metadata, check.metrics)
                exports.model_card(draft).write_text(card, "utf-8")
    return version


def _writer(run: Run, settings: ExportSettings, candidates: CandidatesFile | None) -> Writer:
    source, is_int8 = RunSource(run.root), settings.chosen_precision == INT8
    checkpoint, tokenizer = source.build("float32" if is_int8 else settings.chosen_precision)
    if settings.threshold is not None:
        checkpoint = checkpoint._replace(task=checkpoint.task.with_threshold(settings.threshold))
    metadata = describe(checkpoint, tokenizer.vocabulary, source.training_columns())
    metadata["kmatch_version"] = importlib.metadata.version("kmatch")
    metadata["input_digests"] = source.input_digests()
    metadata["format"] = settings.format
    if is_int8:
        metadata["precision"] = INT8
    return WRITERS[settings.format](source, checkpoint, tokenizer, metadata, settings, candidates)
