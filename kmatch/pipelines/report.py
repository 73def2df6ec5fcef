"""The report stage: writes the HTML page of a run or a sweep."""

from pathlib import Path

from kmatch.errors import UserError
from kmatch.report import markup
from kmatch.settings.experiments import ReportSettings
from kmatch.storage import artifacts, outputs
from kmatch.storage.run import Run
from kmatch.storage.sweeps import SEED_PREFIX, find_cells


def write_report(settings: ReportSettings) -> Path:
    """Returns the page's path. Slow imports wait until the paths have passed their checks."""
    run = Run.at(settings.run_dir)
    output = outputs.output_file(settings.output_file or run.report, "output_file")
    if output.exists() and not settings.output_file and not markup.is_report(output):
        raise UserError(f"{output} was not written by kmatch. Move it, or pass an `output_file`.")

    if run.has_started:
        run.require_model()
        if settings.baseline:
            raise UserError(f"{run.root} is one run, and `baseline` applies only to a sweep.")

        from kmatch.report.run_page import run_page

        body = run_page(run)
    else:
        cells = find_cells(run.root)

        from kmatch.report.sweep_page import sweep_page

        body = sweep_page(cells, settings.baseline)

    folder = run.root.resolve()
    title = "/".join(folder.parts[-2:]) if folder.name.startswith(SEED_PREFIX) else folder.name
    with artifacts.whole(output) as draft:
        # A folder's name need not be valid Unicode.
        draft.write_text(markup.document(title, body), "utf-8", "replace")
    return output
