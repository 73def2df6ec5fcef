"""Writes one self-contained HTML page on a run or a sweep, with its curves and mistakes.

kmatch report --run_dir=runs/faq --output_file=faq.html
"""

from kmatch.pipelines.report import write_report
from kmatch.settings.experiments import ReportSettings
from kmatch.settings.run import select
from stages.cli.command_line import Arguments
from stages.cli.runner import run_stage

GROUPS = (ReportSettings,)


def main(arguments: Arguments) -> None:
    page = write_report(select(ReportSettings, arguments.values))
    print(f"The report is in {page}. It quotes pairs from dev, so share it as you would the data.")


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
