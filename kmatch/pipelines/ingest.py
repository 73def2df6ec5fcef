"""The ingest stage: prepares a run's data and tokens, and stops before training."""

from kmatch.pipelines.train import prepare_teaching
from kmatch.planning.plan import Plan
from kmatch.planning.preparation import prepare
from kmatch.storage import outputs, run_files


def ingest(plan: Plan) -> None:
    """Prepares the run. With `overwrite`, an old model goes at once, as none will follow."""
    outputs.require_writable(plan.run.root, f"`run_dir={plan.run.root}`")
    with run_files.locked(plan.run):
        if prepare(plan, for_training=plan.settings.training.has_extra_pairs) != plan.run:
            run_files.accept_replacement(plan.run)
        prepare_teaching(plan.run, plan)
