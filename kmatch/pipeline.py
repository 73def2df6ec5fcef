"""Each stage from end to end, as both the command line and the Python API run it.

TensorFlow is imported only once the flags, the files and the run folder have passed their checks.
"""

import logging
from pathlib import Path

from kmatch import artifacts
from kmatch.artifacts import Run
from kmatch.data.pairs import LabelSchema
from kmatch.data.sources import find_file_source
from kmatch.errors import UserError
from kmatch.preparation import Plan, model_identity, prepare
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import EvaluateSettings, ExportSettings

log = logging.getLogger(__name__)


def ingest(plan: Plan) -> None:
    with plan.run.locked():
        prepare(plan)


def train(plan: Plan) -> list[Path]:
    """Does whatever the run still lacks. Returns the folders of its evaluations."""
    run, settings = plan.run, plan.settings
    with run.locked():
        prepare(plan, for_training=True)
        if run.is_finished:
            log.info("This run is already finished, so nothing was trained.")
        else:
            schema = LabelSchema.from_dict(artifacts.read_json(run.data / artifacts.SUMMARY))
            if not run.training.exists():
                manifest = {"settings": settings.flat(), "identity": model_identity(settings)}
                with artifacts.new_artifact(run.training, **manifest):
                    pass

            from kmatch.training.train import fit

            fit(run, settings, schema)
            artifacts.remove(run.evaluations)  # Any of them measured an earlier checkpoint.

        splits = [split for split in ("dev", "test") if (run.data / split).is_dir()]
        if missing := [split for split in splits if not (run.evaluations / split).is_dir()]:
            from kmatch.evaluation.evaluate import Evaluator

            evaluator = Evaluator(run)
            for split in missing:
                evaluator.evaluate_split(split)
    return [run.evaluations / split for split in splits]


def evaluate(settings: EvaluateSettings, file_settings: FileSettings) -> Path:
    """Returns the folder that holds the results."""
    run = Run.at(settings.run_dir)
    run.require_model()
    source = None
    if settings.input_file is not None:
        source = find_file_source(settings.input_file, file_settings, run.data)
    elif file_settings != FileSettings():
        raise UserError("Column and encoding flags apply only to an --input_file.")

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

    from kmatch.serving.export import export

    return export(run, folder, settings.precision)
