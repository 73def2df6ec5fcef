"""Ranks a file of candidates, such as an FAQ, for each query in a file.

    kmatch rank --model=runs/faq --input_file=queries.csv --candidates_file=faq.csv \\
        --top_k=3 --output_file=answers.csv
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
