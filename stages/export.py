"""Exports a run's best checkpoint as a SavedModel that TF Serving runs on raw strings.

    kmatch export --run_dir=runs/faq --export_dir=saved_models/faq

With --candidates_file the export also answers queries from that file, through `match`.
With --format=portable it runs in int8, faster and with no TensorFlow.
With --format=huggingface, a bert or sbert run becomes a folder for sentence-transformers.
"""

from kmatch.pipelines.export import export
from kmatch.settings.run import select
from kmatch.settings.stages import ExportSettings
from kmatch.storage.exports import HUGGINGFACE_CARD, model_card
from kmatch.storage.faqs import KeptFAQ
from stages.cli.command_line import Arguments
from stages.cli.runner import command, run_stage

GROUPS = (ExportSettings,)


def main(arguments: Arguments) -> None:
    settings = select(ExportSettings, arguments.values)
    version = export(settings)
    if settings.format == "huggingface":
        print(f"Exported {version}. To load it, see {version / HUGGINGFACE_CARD}")
        return
    print(f"Exported {version}. To serve it, see {model_card(version)}")
    if KeptFAQ.of_export(version).exists:
        print(f"Next: {command('serve', model=version.parent)}")
        return
    files = {"input_file": "PAIRS.csv", "output_file": "scored.csv"}
    print(f"Next: {command('predict', model=version.parent, **files)}")


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
