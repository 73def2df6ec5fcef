"""The stages that use a trained run, as both the command line and the Python API run them.

TensorFlow is imported only once the flags, the files and the run folder have passed their checks.
"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from kmatch.artifacts import Run
from kmatch.data.sources import find_file_source
from kmatch.errors import UserError
from kmatch.serving import versions
from kmatch.serving.predict import FilePredictor, Report
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import EvaluateSettings, ExportSettings, LoadSettings, PredictSettings

if TYPE_CHECKING:
    from kmatch.serving.model import Model

log = logging.getLogger(__name__)


def evaluate(settings: EvaluateSettings, file_settings: FileSettings) -> Path:
    """Returns the folder that holds the results."""
    run = Run.at(settings.run_dir)
    run.require_model()
    source = None
    if settings.input_file is not None:
        source = find_file_source(
            settings.input_file, file_settings, run.data, settings.ignore_label
        )
    elif file_settings != FileSettings() or settings.ignore_label:
        raise UserError("Flags on how to read a file apply only to an --input_file.")

    from kmatch.evaluation.evaluate import Evaluator

    evaluator = Evaluator(run, settings.precision, settings.ranking_queries)
    if source:
        return evaluator.evaluate_file(source)
    return evaluator.evaluate_split(settings.split or "dev")


def export(settings: ExportSettings) -> Path:
    """Returns the new version's folder."""
    run = Run.at(settings.run_dir)
    run.require_model()
    folder = Path(settings.export_dir or f"saved_models/{run.root.resolve().name}").expanduser()
    versions.require_export_folder(folder)

    from kmatch.serving.export import export

    return export(run, folder, settings)


def predict(settings: PredictSettings, file_settings: FileSettings) -> Report:
    if file_settings.label_column or file_settings.group_column:
        raise UserError("predict reads only the texts. Remove --label_column and --group_column.")
    found = versions.find_model(settings.model)
    predictor = FilePredictor(settings, file_settings, versions.training_columns(found))
    model = load(found, settings)
    log.info("Model: %s", model.path)
    return predictor.write(model)


def load(found: Run | Path, settings: LoadSettings) -> "Model":
    """`found` is a trained run or an exported version."""
    if isinstance(found, Path):
        exported = versions.read_metadata(found)["precision"]
        if settings.precision not in (None, "auto", exported):
            raise UserError(
                f"{found} was exported in {exported}. For --precision={settings.precision}, "
                "use its run, or export that again."
            )

    from kmatch.serving.model import load_run, load_version

    if isinstance(found, Run):
        return load_run(found, settings.precision or "float32")
    return load_version(found)
