"""Finds the duplicates in a file of texts, and gives each row a cluster.

    kmatch dedupe --model=hf://sentence-transformers/all-MiniLM-L6-v2 --threshold=0.9 \\
        --input_file=posts.csv --text_column=title --output_file=clusters.csv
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
