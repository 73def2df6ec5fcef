"""Measures a run on one of its splits or on a labelled file, or a search on its qrels.

    kmatch evaluate --run_dir=runs/faq --split=test
    kmatch evaluate --run_dir=runs/faq --input_file=held_out.csv
    kmatch evaluate --input_file=queries.jsonl --candidates_file=corpus.jsonl --qrels_file=test.tsv

For an FAQ, the run's own or a --candidates_file, it chooses a cut-off on dev, with any
--unanswerable_file. Another split or an input file checks that cut-off, and does not change it.
"""

from kmatch.evaluation.summaries import (
    describe_evaluation,
    describe_faq,
    describe_mistakes,
    describe_search,
)
from kmatch.pipelines.evaluate import evaluate
from kmatch.settings.data import FileSettings
from kmatch.settings.run import select
from kmatch.settings.stages import EvaluateSettings
from kmatch.storage.faqs import KeptFAQ
from kmatch.storage.run import Run
from stages.cli.command_line import Arguments
from stages.cli.runner import run_stage, use_tensorflow
from stages.cli.spelling import as_flags

GROUPS = (EvaluateSettings, FileSettings)


def main(arguments: Arguments) -> None:
    settings = select(EvaluateSettings, arguments.values)
    has_own_faq = settings.run_dir and KeptFAQ.of_run(Run.at(settings.run_dir)).exists
    is_faq = settings.candidates_file is not None or has_own_faq
    if is_faq or settings.qrels_file:
        use_tensorflow()
    folder = evaluate(settings, select(FileSettings, arguments.values))
    if settings.qrels_file:
        print(describe_search(folder))
        print(f"Metrics, each query's own, and the run files are in {folder}")
        return
    if is_faq:
        print(as_flags(describe_faq(folder)))
        if folder.name == "dev":
            print("Dev chose the cut-off, so check it with --split=test or an --input_file.")
        print(f"Metrics and predictions are in {folder}")
        return
    print(describe_evaluation(folder))
    if not settings.suspects_file:  # That list has taken the place of dev's mistakes.
        print(describe_mistakes(folder))
    print(f"Metrics, predictions and mistakes are in {folder}")


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
