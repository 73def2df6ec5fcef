"""What a report is about, and where it goes."""

import dataclasses

from kmatch.errors import UserError
from kmatch.settings.options import Options, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportSettings(Options):
    run_dir: str = option("", "A run, a sweep or one of its cells.")
    output_file: str | None = option(None, "The page. By default, report.html in `run_dir`.")
    baseline: str | None = option(
        None, "The cell of a sweep that the others are tested against. By default, the first."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.run_dir:
            raise UserError("`run_dir` is required: the folder of a run or a sweep.")
        if self.output_file and not self.output_file.lower().endswith((".html", ".htm")):
            raise UserError(f"`output_file` must end in .html. Received: {self.output_file!r}.")
