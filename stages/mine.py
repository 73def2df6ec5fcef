"""Turns matching pairs with no labels into ranking files, by mining hard negatives for them.

kmatch mine --input_file=faq.csv --output_dir=mined
"""

from kmatch.pipelines.mine import mine
from kmatch.settings.data import FileSettings
from kmatch.settings.run import select
from kmatch.settings.search import MineSettings
from stages.cli.command_line import Arguments
from stages.cli.runner import command, run_stage

GROUPS = (MineSettings, FileSettings)


def main(arguments: Arguments) -> None:
    files = mine(select(MineSettings, arguments.values), select(FileSettings, arguments.values))
    flags = {f"{split}_file": path for split, path in files.items()}
    print(f"Next: {command('train', flagfile='sbert', loss='in_batch', **flags)}")


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
