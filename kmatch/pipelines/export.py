"""The export stage, which adds a run's model to a folder of versions for TF Serving."""

from pathlib import Path

from kmatch.inference.loading import load_encoder
from kmatch.inference.sources import RunSource
from kmatch.search.candidates import CandidatesFile
from kmatch.settings.stages import ExportSettings
from kmatch.storage import exports
from kmatch.storage.run import Run


def export(settings: ExportSettings) -> Path:
    """Checks the inputs, exports the run, and returns the new version's folder."""
    run = Run.at(settings.run_dir)
    run.require_model()
    folder = Path(settings.export_dir or exports.default_folder(run)).expanduser()
    exports.require_export_folder(folder)
    candidates = None
    if settings.candidates_file is not None:
        columns = RunSource(run.root).training_columns()
        candidates = CandidatesFile(settings, settings.reading, columns, settings.answer_column)
    encoder = load_encoder(settings, settings.precision)

    from kmatch.serving.export import export_saved_model

    return export_saved_model(run, folder, settings, candidates, encoder)
