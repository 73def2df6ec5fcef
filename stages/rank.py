"""Searches documents, or answers from an FAQ, for each query in a file.

    kmatch rank --input_file=queries.jsonl --candidates_file=corpus.jsonl --output_file=run.trec
    kmatch rank --input_file=queries.txt --index_dir=indexes/docs --top_k=3 --output_file=hits.csv
    kmatch rank --model=runs/faq --input_file=queries.csv --output_file=answers.csv

With no model, it fuses an encoder for the texts' language with BM25.
"""

from kmatch.pipelines.rank import rank
from kmatch.settings.run import select
from kmatch.settings.stages import RankSettings
from stages.cli.command_line import Arguments
from stages.cli.runner import run_stage

GROUPS = (RankSettings,)


def main(arguments: Arguments) -> None:
    print(rank(select(RankSettings, arguments.values)))


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
