"""Sets runs side by side, and tests whether each differs from a baseline.

kmatch compare --run_dir=runs/sweep --baseline=re2 --output_file=table.md
"""

from kmatch.pipelines.compare import compare_folders
from kmatch.settings.experiments import CompareSettings
from kmatch.settings.run import select
from stages.cli.command_line import Arguments
from stages.cli.runner import run_stage

GROUPS = (CompareSettings,)


def main(arguments: Arguments) -> None:
    settings = select(CompareSettings, arguments.values)
    print(compare_folders(settings).plain())
    if settings.output_file:
        print(f"The table is in {settings.output_file}")


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
