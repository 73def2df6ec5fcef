"""Where each stage reads and writes."""

import dataclasses

from kmatch.errors import UserError
from kmatch.settings.options import Options, option
from kmatch.settings.training import PRECISIONS, RANKING_QUERIES


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunSettings(Options):
    run_dir: str | None = option(None, "The run's folder. By default, runs/<config>-<hash>.")
    overwrite: bool = option(False, "Replace a run that has other data or settings.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainedRunSettings(Options):
    run_dir: str = option("", "The folder of a trained run.")
    precision: str = option("float32", "What to compute in, whatever training used.", PRECISIONS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.run_dir:
            raise UserError("--run_dir is required: the folder that training printed.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateSettings(TrainedRunSettings):
    split: str | None = option(None, "The split. By default, dev.", ("train", "dev", "test"))
    input_file: str | None = option(None, "Labelled pairs to evaluate on instead: a path or glob.")
    ignore_label: tuple[str, ...] = option((), "A label of --input_file to leave out, too.")
    ranking_queries: str | None = option(
        None, "The queries that ranking metrics count. By default, as in training.", RANKING_QUERIES
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split and self.input_file is not None:
            raise UserError("Pass either --split or --input_file, not both.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportSettings(TrainedRunSettings):
    export_dir: str | None = option(
        None, "The folder of numbered versions. By default, saved_models/<the run's name>."
    )
    force: bool = option(False, "Add the version even if it is worse than the newest, or differs.")
    tolerance: float = option(
        0.01, "How far the dev metric may fall below the newest version's.", at_least=0
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadSettings(Options):
    precision: str | None = option(
        None, "What a run computes in, by default float32. An export keeps its own.", PRECISIONS
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictSettings(LoadSettings):
    model: str = option("", "A run, an export folder (its newest version) or one version.")
    input_file: str = option("", "The pairs to score.")
    output_file: str = option("", "Where to write: .csv, .tsv, .jsonl, .json, .parquet or .xlsx.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("model", "input_file", "output_file"):
            if not getattr(self, name):
                raise UserError(f"--{name} is required. See --help.")
