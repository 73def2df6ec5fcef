"""Trains a matcher on labelled pairs, keeps its best checkpoint on dev, and evaluates that.

    kmatch train --flagfile=re2_wd --train_file=pairs.csv --run_dir=runs/faq
    kmatch train --matcher=bert --train_file=pairs.csv --test_file=held_out.csv --epochs=3

The same command resumes a run that was interrupted, and --overwrite replaces a finished one.
With no data flags, it uses the data that the run holds, or else the bundled sample.
"""

from kmatch.evaluation.summaries import describe_results
from kmatch.pipelines import train
from kmatch.planning.earlier_runs import settings_of
from kmatch.planning.plan import Plan, plan_run
from kmatch.settings import run
from kmatch.settings.options import Options
from kmatch.settings.stages import RunSettings
from stages.cli.command_line import Arguments
from stages.cli.runner import command, run_stage

GROUPS: tuple[type[Options], ...] = (RunSettings, *run.GROUPS)


def plan_from(arguments: Arguments) -> Plan:
    """Resolves the command's flags into a plan for its run folder."""
    where = run.select(RunSettings, arguments.values)
    typed = {name: v for name, v in arguments.typed.items() if name not in run.names(RunSettings)}
    settings = settings_of(typed, inherited=arguments.values)
    return plan_run(settings, where.run_dir, where.overwrite, arguments.config)


def main(arguments: Arguments) -> None:
    plan = plan_from(arguments)
    evaluations = train.train(plan)
    if not evaluations:
        print("Worker 0 has the results.")
        return
    summary = plan.run.training_summary
    early = ", where dev had stopped improving" if summary["stopped_early"] else ""
    print(
        f"The best checkpoint is from step {summary['best_step']:,} of {summary['steps']:,}{early}."
    )
    for folder in evaluations:
        print(describe_results(plan.run, folder.name))
    print(f"Next: {command('export', run_dir=plan.run.root)}")


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
