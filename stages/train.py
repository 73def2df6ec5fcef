"""Chooses and trains a model for labelled pairs, and says how it compares with a baseline.

    kmatch train --train_file=pairs.csv --run_dir=runs/faq
    kmatch train --train_file=pairs.csv --test_file=held_out.csv --effort=quick
    kmatch train --train_file=pairs.csv --flagfile=re2_wd

With no --matcher or config, it races the models that suit the data, and trains the winner.
The same command resumes a run that was interrupted, and --overwrite replaces a finished one.
With no data flags, it uses the data that the run holds, or else the bundled sample.
"""

from kmatch.evaluation.summaries import describe_results
from kmatch.evaluation.verdicts import describe_verdict
from kmatch.pipelines import train
from kmatch.pipelines.choose import Request, planned
from kmatch.planning.plan import Plan
from kmatch.settings import run
from kmatch.settings.options import Options
from kmatch.settings.stages import RunSettings
from stages.cli.command_line import Arguments
from stages.cli.runner import command, run_stage

GROUPS: tuple[type[Options], ...] = (RunSettings, *run.GROUPS)


def request_from(arguments: Arguments) -> Request:
    typed = {name: v for name, v in arguments.typed.items() if name not in run.names(RunSettings)}
    where = run.select(RunSettings, arguments.values)
    return Request(where, typed, arguments.values, arguments.config)


def plan_from(arguments: Arguments) -> Plan:
    """Resolves the command's flags into a plan for its run folder, with no choice of model."""
    return request_from(arguments).plan()


def main(arguments: Arguments) -> None:
    with planned(request_from(arguments)) as plan:
        evaluations = train.train(plan)
    if not evaluations:
        print("Worker 0 has the results.")
        return
    summary = plan.run.training_summary
    if verdict := describe_verdict(plan.run):
        print(verdict)
    early = ", where dev had stopped improving" if summary["stopped_early"] else ""
    step = f"step {summary['best_step']:,} of {summary['steps']:,}"
    if summary["steps"] and not plan.run.held_out.exists():
        print(f"The best checkpoint is from {step}{early}.")
    for folder in evaluations:
        print(describe_results(plan.run, folder.name))
    if "threshold" in summary:
        print(summary["threshold"])
    print(f"Next: {command('export', run_dir=plan.run.root)}")


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
