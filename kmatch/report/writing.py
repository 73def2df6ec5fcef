"""The report stage from end to end. Slow imports wait until the paths have passed their checks."""

from pathlib import Path

from kmatch import artifacts
from kmatch.artifacts import Run
from kmatch.errors import UserError
from kmatch.experiments.groups import SEED_PREFIX, find_groups
from kmatch.report import markup
from kmatch.settings.report import ReportSettings


def write_report(settings: ReportSettings) -> Path:
    run = Run.at(settings.run_dir)
    output = Path(settings.output_file or run.root / "report.html").expanduser()
    if output.exists() and not output.is_file():
        raise UserError(f"--output_file={output} is a folder or a device. Pass a file's name.")

    if (run.training / artifacts.MANIFEST).is_file():
        run.require_model()
        if settings.baseline:
            raise UserError(f"{run.root} is one run, and --baseline applies only to a sweep.")

        from kmatch.report.run_page import run_page

        body = run_page(run)
    else:
        groups = find_groups(run.root)

        from kmatch.report.sweep_page import sweep_page

        body = sweep_page(groups, settings.baseline)

    folder = run.root.resolve()
    title = "/".join(folder.parts[-2:]) if folder.name.startswith(SEED_PREFIX) else folder.name
    with artifacts.whole(output) as draft:
        # A folder's name need not be valid Unicode.
        draft.write_text(markup.document(title, body), "utf-8", "replace")
    return output
