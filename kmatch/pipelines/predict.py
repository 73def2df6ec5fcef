"""Scoring a table of any size: each row comes out in its place, with its cells and a prediction."""

import logging

from kmatch.errors import UserError, explaining_missing_packages
from kmatch.inference.file_prediction import FilePredictor, Report
from kmatch.inference.loading import find_model_for
from kmatch.inference.model import Model
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import PredictSettings
from kmatch.tasks import Classification

log = logging.getLogger(__name__)


def predict(
    settings: PredictSettings, file_settings: FileSettings, threshold: float | None = None
) -> Report:
    """Checks the inputs, loads the model and writes the output. `threshold` replaces its own."""
    if file_settings.label_column or file_settings.group_column:
        raise UserError("predict reads only the texts. Remove `label_column` and `group_column`.")
    found = find_model_for(settings)
    predictor = FilePredictor(settings, file_settings, found.training_columns())
    with explaining_missing_packages("export the model there with `format=portable`"):
        model = Model.load(found, settings.precision)
    if threshold is not None:
        model.set_threshold(threshold)
    log.info("Model: %s", model.path)
    if isinstance(task := model.calibrated_task, Classification) and task.threshold is not None:
        log.info(f"A pair is labelled {task.positive_label!r} from {task.describe_threshold()} up.")
    return predictor.write(model)
