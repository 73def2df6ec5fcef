"""Chooses and trains a model for labelled pairs, an FAQ or qrels, and says how good it is.

    kmatch train --train_file=pairs.csv --run_dir=runs/faq
    kmatch train --train_file=pairs.csv --test_file=held_out.csv --effort=quick
    kmatch train --train_file=pairs.csv --flagfile=re2_wd
    kmatch train --faq_file=faq.csv --unanswerable_file=other.txt
    kmatch train --input_file=queries.jsonl --candidates_file=corpus.jsonl --qrels_file=train.tsv

With no --matcher or config, it races the models that suit the data, and trains the winner.
The same command resumes a run that was interrupted, and --overwrite replaces a finished one.
With no data flags, it uses the data that the run holds, or else the bundled sample.
"""

from kmatch.evaluation.summaries import describe_faq, describe_results, describe_search
from kmatch.evaluation.verdicts import describe_verdict
from kmatch.pipelines import train
from kmatch.pipelines.choose import Request, planned
from kmatch.pipelines.unpaired import train_unpaired
from kmatch.planning.plan import Plan
from kmatch.settings import run
from kmatch.settings.options import Options
from kmatch.settings.search import UnpairedSettings
from kmatch.settings.stages import RunSettings
from stages.cli.command_line import Arguments
from stages.cli.runner import command, run_stage, use_tensorflow
from stages.cli.spelling import as_flags

PAIR_GROUPS: tuple[type[Options], ...] = (RunSettings, *run.GROUPS)
GROUPS = (*PAIR_GROUPS, UnpairedSettings)


def request_from(arguments: Arguments) -> Request:
    typed = {name: v for name, v in arguments.typed.items() if name not in run.names(RunSettings)}
    where = run.select(RunSettings, arguments.values)
    return Request(where, typed, arguments.values, arguments.config)


def plan_from(arguments: Arguments) -> Plan:
    """Resolves the command's flags into a plan for its run folder, with no choice of model."""
    return request_from(arguments).plan()


def main(arguments: Arguments) -> None:
    unpaired = run.select(UnpairedSettings, arguments.values)
    if unpaired.is_given:
        use_tensorflow()
        _train_unpaired(request_from(arguments), unpaired)
        return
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


def _train_unpaired(request: Request, settings: UnpairedSettings) -> None:
    trained, evaluations = train_unpaired(request, settings)
    for folder in evaluations:
        if settings.faq_file:
            print(as_flags(describe_faq(folder)))
        else:
            print(f"{folder.name}: {describe_search(folder)}")
    files = {"input_file": "QUERIES.csv", "output_file": "results.csv"}
    corpus = {"candidates_file": settings.candidates_file} if settings.qrels_file else {}
    print(f"Next: {command('rank', model=trained.root, **corpus, **files)}")


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
