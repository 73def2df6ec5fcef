"""The evaluate stage, which measures a run on a split or a file, by pairs or against an FAQ."""

from pathlib import Path

from kmatch.errors import UserError
from kmatch.inference.loading import load_encoder
from kmatch.inference.model import Model
from kmatch.inference.sources import RunSource
from kmatch.ingestion.sources import find_file_source
from kmatch.search.candidates import CandidatesFile
from kmatch.search.evaluation import FAQEvaluator
from kmatch.search.faq import FAQ
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import EvaluateSettings
from kmatch.storage import outputs
from kmatch.storage.run import Run
from kmatch.tables import writing
from kmatch.tables.table import ROLES


def evaluate(settings: EvaluateSettings, file_settings: FileSettings) -> Path:
    """Checks the inputs, evaluates the run, and returns the folder that holds the results."""
    run = Run.at(settings.run_dir)
    run.require_model()
    outputs.require_writable(run.evaluations, f"The results in {run.root}")
    if settings.suspects_file is not None:
        from kmatch.training.suspects import write_suspects  # This imports Keras.

        labelled = [
            Path(f) for split in run.data_summary["splits"].values() for f in split["files"]
        ]
        inputs = [
            *labelled,
            *map(Path, filter(None, [settings.input_file, settings.candidates_file])),
        ]
        RunSource(run.root).require_not_labelled_file(settings.suspects_file, "suspects_file")
        write_suspects(run, writing.checked_output(settings.suspects_file, "suspects_file", inputs))
    source = None
    if settings.input_file is not None:
        source = find_file_source(settings.input_file, file_settings, run, settings.ignore_label)
    elif settings.ignore_label or _has_unused_flags(file_settings, settings):
        raise UserError("Flags on how to read a file apply only to an `input_file`.")

    if settings.candidates_file is None:
        from kmatch.evaluation.evaluator import Evaluator  # This imports Keras.

        evaluator: Evaluator | FAQEvaluator
        evaluator = Evaluator(run, settings.precision, settings.ranking_queries)
    else:
        evaluator = _faq_evaluator(run, settings, file_settings)
    if source:
        return evaluator.evaluate_file(source)
    return evaluator.evaluate_split(settings.split or "dev")


def _faq_evaluator(run: Run, settings: EvaluateSettings, reading: FileSettings) -> FAQEvaluator:
    """Reads the `candidates_file`, and then loads the models that rank it."""
    source = RunSource(run.root)
    candidates = CandidatesFile(
        settings, reading, source.training_columns(), settings.answer_column
    )
    encoder = load_encoder(settings, settings.precision)
    faq = FAQ(Model.load(source, settings.precision), encoder, candidates.texts, settings)
    return FAQEvaluator(run, faq, candidates, settings)


def _has_unused_flags(reading: FileSettings, settings: EvaluateSettings) -> bool:
    """Returns whether `reading` has a setting that only an `input_file` could use.

    A `candidates_file` uses all of them except those that name a column.
    """
    if settings.candidates_file is None:
        return reading != FileSettings()
    return any(getattr(reading, f"{role}_column") for role in ROLES)
