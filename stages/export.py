"""Exports a run's best checkpoint as a SavedModel that TF Serving runs on raw strings.

python -m stages.export --run_dir=runs/faq --export_dir=saved_models/faq
"""

from kmatch import pipeline
from kmatch.settings.run import select
from kmatch.settings.stages import ExportSettings
from stages.command_line import Arguments
from stages.runner import run_stage

GROUPS = (ExportSettings,)


def main(arguments: Arguments) -> None:
    print(f"Exported {pipeline.export(select(ExportSettings, arguments.values))}")


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
