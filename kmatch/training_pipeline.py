"""The `ingest` and `train` stages from end to end, for the command line and the Python API.

The backend is imported only once the flags, the files and the run folder have passed their checks.
"""

import logging
from pathlib import Path

from kmatch import artifacts
from kmatch.data.pairs import LabelSchema
from kmatch.preparation import Plan, model_identity, prepare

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
        if missing := [split for split in splits if not _is_as_trained(run.evaluations / split)]:
            from kmatch.evaluation.evaluate import Evaluator

            evaluator = Evaluator(run)
            for split in missing:
                evaluator.evaluate_split(split)
    return [run.evaluations / split for split in splits]


def _is_as_trained(evaluation: Path) -> bool:
    """Whether the folder holds results that no flag of `evaluate` has altered."""
    manifest = artifacts.read_manifest(evaluation) if evaluation.is_dir() else {}
    return manifest.get("precision") == "float32" and not manifest["ranking_queries"]
