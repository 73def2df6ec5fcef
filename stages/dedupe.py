"""Finds the duplicates in a file of texts or records, and gives each row a cluster.

    kmatch dedupe --input_file=shops.csv --output_file=clusters.csv --deduplicated_file=clean.csv
    kmatch dedupe --input_file=new.csv --clusters_file=clusters.csv --output_file=all.csv

It compares every column that describes a row, or those in --text_column, and needs no labels. To
do better, label the pairs that --label_file asks for, train on them, and pass the run as --model.
"""

from kmatch.pipelines.dedupe import dedupe
from kmatch.settings.run import select
from kmatch.settings.stages import DedupeSettings
from stages.cli.command_line import Arguments
from stages.cli.runner import run_stage

GROUPS = (DedupeSettings,)


def main(arguments: Arguments) -> None:
    print(dedupe(select(DedupeSettings, arguments.values)))


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
