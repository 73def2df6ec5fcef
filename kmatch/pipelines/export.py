"""The export stage, which adds a run's model to a folder of versions for a server.

With `format=huggingface` it writes one folder instead, which has no versions.
"""

from pathlib import Path

from kmatch.errors import UserError
from kmatch.inference.sources import RunSource
from kmatch.search.opening import has_faq, read_candidates
from kmatch.settings.run import names
from kmatch.settings.search import AnsweringSettings
from kmatch.settings.stages import ExportSettings
from kmatch.storage import exports, outputs
from kmatch.storage.run import Run


def export(settings: ExportSettings) -> Path:
    """Checks the inputs, exports the run, and returns the new version's folder."""
    run = Run.at(settings.run_dir)
    run.require_model()
    if settings.format == "huggingface":
        return _export_huggingface(run, settings)
    folder = Path(settings.export_dir or exports.default_folder(run, settings.format))
    folder = folder.expanduser()
    outputs.require_export_folder(folder)
    source, candidates = RunSource(run.root), None
    if settings.candidates_file is not None or has_faq(source):
        candidates = read_candidates(source, settings, settings.reading)
    else:
        settings.refuse_without_candidates(AnsweringSettings)

    from kmatch.serving.export import export_version

    return export_version(run, folder, settings, candidates)


def _export_huggingface(run: Run, settings: ExportSettings) -> Path:
    for name in set(names(ExportSettings)) - {"run_dir", "export_dir", "format"}:
        if settings.is_changed(name):
            raise UserError(f"`{name}` does not apply to `format=huggingface`.")
    folder = Path(settings.export_dir or exports.default_folder(run, settings.format))
    folder = folder.expanduser()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Pass a new `export_dir`.")
    outputs.require_writable(folder, f"`export_dir={folder}`")

    from kmatch.serving.huggingface import export_huggingface

    return export_huggingface(run, folder)
