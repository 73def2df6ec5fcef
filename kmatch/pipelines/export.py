"""The export stage: adds a run to a folder of versions for TF Serving."""

from pathlib import Path

from kmatch.inference import sources
from kmatch.inference.loading import load_encoder
from kmatch.search.candidates import CandidatesFile
from kmatch.settings.stages import (
    ExportSettings,
)
from kmatch.storage import exports
from kmatch.storage.run import Run


def export(settings: ExportSettings) -> Path:
    """Returns the new version's folder."""
    run = Run.at(settings.run_dir)
    run.require_model()
    folder = Path(settings.export_dir or f"saved_models/{run.root.resolve().name}").expanduser()
    exports.require_export_folder(folder)
    candidates = None
    if settings.candidates_file is not None:
        columns = sources.RunSource(run.root).training_columns()
        candidates = CandidatesFile(settings, settings.reading, columns, settings.answer_column)
    encoder = load_encoder(settings, settings.precision)

    from kmatch.serving.export import export

    return export(run, folder, settings, candidates, encoder)
