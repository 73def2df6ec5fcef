"""The stages that use a trained run, as both the command line and the Python API run them.

TensorFlow is imported only once the flags, the files and the run folder have passed their checks.
"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from kmatch.errors import UserError
from kmatch.ingestion.sources import find_file_source
from kmatch.pipelines.predict import FilePredictor, Report
from kmatch.search.candidates import CandidatesFile
from kmatch.search.cutoff import find_cutoff
from kmatch.search.duplicates import find_duplicates
from kmatch.search.faq import FAQ
from kmatch.search.files import FileDeduper, FileRanker
from kmatch.settings.data import FileSettings
from kmatch.settings.search import BM25, ShortlistSettings
from kmatch.settings.stages import (
    DedupeSettings,
    EvaluateSettings,
    ExportSettings,
    LoadSettings,
    PredictSettings,
    RankSettings,
)
from kmatch.storage import outputs, versions
from kmatch.storage.artifacts import Run
from kmatch.tables.table import ROLES

if TYPE_CHECKING:
    from kmatch.evaluation.evaluator import Evaluator
    from kmatch.inference.model import Model
    from kmatch.search.evaluation import FAQEvaluator

log = logging.getLogger(__name__)


def evaluate(settings: EvaluateSettings, file_settings: FileSettings) -> Path:
    """Returns the folder that holds the results."""
    run = Run.at(settings.run_dir)
    run.require_model()
    outputs.require_writable(run.evaluations, f"The results in {run.root}")
    source = None
    if settings.input_file is not None:
        source = find_file_source(
            settings.input_file, file_settings, run.data, settings.ignore_label
        )
    elif settings.ignore_label or _has_unused_flags(file_settings, settings):
        raise UserError("Flags on how to read a file apply only to an --input_file.")

    evaluator = (
        _pair_evaluator(run, settings)
        if settings.candidates_file is None
        else _faq_evaluator(run, settings, file_settings)
    )
    if source:
        return evaluator.evaluate_file(source)
    return evaluator.evaluate_split(settings.split or "dev")


def _pair_evaluator(run: Run, settings: EvaluateSettings) -> "Evaluator":
    from kmatch.evaluation.evaluator import Evaluator

    return Evaluator(run, settings.precision, settings.ranking_queries)


def _faq_evaluator(run: Run, settings: EvaluateSettings, reading: FileSettings) -> "FAQEvaluator":
    columns = versions.training_columns(run)
    candidates = CandidatesFile(settings, reading, columns, settings.answer_column)
    encoder = load_encoder(settings, settings.precision)
    model = load(run, LoadSettings(precision=settings.precision))
    faq = FAQ(model, encoder, candidates.texts, settings)

    from kmatch.search.evaluation import FAQEvaluator

    return FAQEvaluator(run, faq, candidates, settings)


def _has_unused_flags(reading: FileSettings, settings: EvaluateSettings) -> bool:
    """With no --input_file. A --candidates_file uses those that name no column."""
    if settings.candidates_file is None:
        return reading != FileSettings()
    return any(getattr(reading, f"{role}_column") for role in ROLES)


def export(settings: ExportSettings) -> Path:
    """Returns the new version's folder."""
    run = Run.at(settings.run_dir)
    run.require_model()
    folder = Path(settings.export_dir or f"saved_models/{run.root.resolve().name}").expanduser()
    versions.require_export_folder(folder)
    candidates = None
    if settings.candidates_file is not None:
        columns = versions.training_columns(run)
        candidates = CandidatesFile(settings, settings.reading, columns, settings.answer_column)
    encoder = load_encoder(settings, settings.precision)

    from kmatch.serving.export import export

    return export(run, folder, settings, candidates, encoder)


def predict(settings: PredictSettings, file_settings: FileSettings) -> Report:
    if file_settings.label_column or file_settings.group_column:
        raise UserError("predict reads only the texts. Remove --label_column and --group_column.")
    found = _find_model(settings)
    predictor = FilePredictor(settings, file_settings, versions.training_columns(found))
    model = load(found, settings)
    log.info("Model: %s", model.path)
    return predictor.write(model)


def rank(settings: RankSettings) -> str:
    """Returns a summary."""
    found = _find_model(settings)
    ranker = FileRanker(settings, versions.training_columns(found))
    encoder = load_encoder(settings, settings.precision)
    faq = FAQ(load(found, settings), encoder, ranker.candidates.texts, settings)
    faq.cutoff = find_cutoff(faq, settings, ranker.candidates)
    return ranker.write(faq)


def dedupe(settings: DedupeSettings) -> str:
    """Returns a summary."""
    found = _find_model(settings)
    deduper = FileDeduper(settings)
    encoder = load_encoder(settings, settings.precision)
    return deduper.write(find_duplicates(load(found, settings), encoder, deduper.texts, settings))


def _find_model(settings: PredictSettings) -> versions.ModelSource:
    found = versions.find_model(settings.model)
    for flag in ("output_file", "pairs_file"):
        versions.require_not_labelled_file(found, getattr(settings, flag, None), flag)
    return found


def load_encoder(settings: ShortlistSettings, precision: str | None) -> "Model | None":
    """The model that --shortlist names, if any. An export keeps its own precision."""
    if settings.shortlist is None or settings.shortlist == BM25:
        return None
    try:
        found = versions.find_model(settings.shortlist)
    except UserError as error:
        raise UserError(f"--shortlist must be {BM25} or a model. {error}") from None
    return load(found, LoadSettings(precision=None if isinstance(found, Path) else precision))


def load(found: versions.ModelSource, settings: LoadSettings) -> "Model":
    if isinstance(found, Path):
        exported = versions.read_metadata(found)["precision"]
        if settings.precision not in (None, "auto", exported):
            raise UserError(
                f"{found} was exported in {exported}. For --precision={settings.precision}, "
                "use its run, or export that again."
            )

    from kmatch.inference.model import load_graph, load_version

    if isinstance(found, Path):
        return load_version(found)
    return load_graph(found, settings.precision or "float32")
