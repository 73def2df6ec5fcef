"""Finds each row's match in another table, or that it has none.

    kmatch link --input_file=ours.csv --candidates_file=theirs.csv --output_file=links.csv

Columns of one name are compared, or those that --text_column and --candidate_column list. No two
rows get the same match, unless you pass --many_to_one. It needs no labels. To do better, label the
pairs that --label_file asks for, train on them, and pass the run as --model.
"""

from kmatch.pipelines.link import link
from kmatch.settings.run import select
from kmatch.settings.stages import LinkSettings
from stages.cli.command_line import Arguments
from stages.cli.runner import run_stage

GROUPS = (LinkSettings,)


def main(arguments: Arguments) -> None:
    print(link(select(LinkSettings, arguments.values)))


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
