"""The settings of the stages that judge runs: sweep, compare and report."""

import dataclasses
import re

from kmatch.errors import UserError
from kmatch.settings.options import Options, option
from kmatch.settings.training import METRICS, RANKING_QUERIES


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepSettings(Options):
    sweep_dir: str = option(
        "", "The folder for the runs. Sweeps on the same data can share one.", required=True
    )
    vary: tuple[str, ...] = option(
        (),
        "A setting and its values, as in regularizer=none,wd. The value 'default' leaves it "
        "unset. Can be repeated.",
    )
    seeds: str = option("0,1,2", "The seeds to train each cell with.")
    jobs: int = option(1, "How many runs train at once, sharing the cores.", at_least=1)
    dry_run: bool = option(False, "Check the flags and list the runs, but train nothing.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r" *[0-9]{1,9} *(, *[0-9]{1,9} *)*", self.seeds):
            raise UserError(
                f"`seeds` must be numbers of up to 9 digits, as in 0,1,2. Received: {self.seeds!r}."
            )

    @property
    def seed_list(self) -> list[int]:
        return list(dict.fromkeys(map(int, self.seeds.split(","))))


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompareSettings(Options):
    run_dir: tuple[str, ...] = option(
        (), "A run, a sweep or one of its cells. Can be repeated.", required=True
    )
    baseline: str | None = option(None, "The row to compare the others with. By default the first.")
    split: str | None = option(None, "The split. By default test, or else dev.", ("dev", "test"))
    metric: str | None = option(
        None, "The metric. By default, the one that chose the baseline's checkpoint.", METRICS
    )
    ranking_queries: str | None = option(
        None, "The queries that count. By default, as in the baseline's training.", RANKING_QUERIES
    )
    output_file: str | None = option(None, "A .md file to write the table to, as Markdown.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output_file is not None and not self.output_file.endswith(".md"):
            raise UserError(f"`output_file` must end in .md. Received: {self.output_file!r}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportSettings(Options):
    run_dir: str = option("", "A run, a sweep or one of its cells.", required=True)
    output_file: str | None = option(None, "The page. By default, report.html in `run_dir`.")
    baseline: str | None = option(
        None, "The cell of a sweep that the others are tested against. By default, the first."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output_file and not self.output_file.lower().endswith((".html", ".htm")):
            raise UserError(f"`output_file` must end in .html. Received: {self.output_file!r}.")
