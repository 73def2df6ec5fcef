"""The evaluate stage: measures a run on a split or a file, pair by pair or against an FAQ."""

from pathlib import Path
from typing import TYPE_CHECKING

from kmatch.errors import UserError
from kmatch.inference import sources
from kmatch.inference.loading import load_encoder
from kmatch.inference.model import Model
from kmatch.ingestion.sources import find_file_source
from kmatch.search.candidates import CandidatesFile
from kmatch.search.faq import FAQ
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import (
    EvaluateSettings,
)
from kmatch.storage import outputs
from kmatch.storage.run import Run
from kmatch.tables.table import ROLES

if TYPE_CHECKING:
    from kmatch.evaluation.evaluator import Evaluator
    from kmatch.search.evaluation import FAQEvaluator


def evaluate(settings: EvaluateSettings, file_settings: FileSettings) -> Path:
    """Returns the folder that holds the results."""
    run = Run.at(settings.run_dir)
    run.require_model()
    outputs.require_writable(run.evaluations, f"The results in {run.root}")
    source = None
    if settings.input_file is not None:
        source = find_file_source(settings.input_file, file_settings, run, settings.ignore_label)
    elif settings.ignore_label or _has_unused_flags(file_settings, settings):
        raise UserError("Flags on how to read a file apply only to an `input_file`.")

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
    columns = sources.RunSource(run.root).training_columns()
    candidates = CandidatesFile(settings, reading, columns, settings.answer_column)
    encoder = load_encoder(settings, settings.precision)
    model = Model.load(sources.RunSource(run.root), settings.precision)
    faq = FAQ(model, encoder, candidates.texts, settings)

    from kmatch.search.evaluation import FAQEvaluator

    return FAQEvaluator(run, faq, candidates, settings)


def _has_unused_flags(reading: FileSettings, settings: EvaluateSettings) -> bool:
    """With no `input_file`. A `candidates_file` uses those that name no column."""
    if settings.candidates_file is None:
        return reading != FileSettings()
    return any(getattr(reading, f"{role}_column") for role in ROLES)
