"""Where each stage reads and writes."""

import dataclasses

from kmatch.errors import UserError
from kmatch.settings.options import Options, option
from kmatch.settings.search import (
    FALSE_ANSWER_RATE,
    AnsweringSettings,
    DuplicateSettings,
    FAQSettings,
    TableSettings,
)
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
            raise UserError("`run_dir` is required: the folder that training printed.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateSettings(FAQSettings, TrainedRunSettings):
    split: str | None = option(None, "The split. By default, dev.", ("train", "dev", "test"))
    input_file: str | None = option(None, "Labelled pairs to evaluate on instead: a path or glob.")
    ignore_label: tuple[str, ...] = option((), "A label of `input_file` to leave out, too.")
    ranking_queries: str | None = option(
        None, "The queries that ranking metrics count. By default, as in training.", RANKING_QUERIES
    )
    answer_column: str | None = option(None, "Candidates that are equal in it are right together.")
    false_answer_rate: float | None = option(
        None,
        "The share of queries with no right candidate that the cut-off may let through. By default "
        f"the last one asked for with these candidates, or {FALSE_ANSWER_RATE}.",
        above=0,
        below=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split and self.input_file is not None:
            raise UserError("Pass either `split` or `input_file`, not both.")
        self.require_candidates_for(FAQSettings, "answer_column", "false_answer_rate")
        if self.candidates_file is not None and self.ranking_queries:
            raise UserError("`ranking_queries` does not apply to a `candidates_file`.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportSettings(AnsweringSettings, TrainedRunSettings):
    export_dir: str | None = option(
        None, "The folder of numbered versions. By default, saved_models/<the run's name>."
    )
    force: bool = option(False, "Add the version even if it is worse than the newest, or differs.")
    tolerance: float = option(
        0.01, "How far the dev metric may fall below the newest version's.", at_least=0
    )
    answer_column: str | None = option(None, "A column of `candidates_file` to serve as `answers`.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_candidates_for(AnsweringSettings, "answer_column")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadSettings(Options):
    precision: str | None = option(
        None, "What a run computes in, by default float32. An export keeps its own.", PRECISIONS
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictSettings(LoadSettings):
    """A model, a table for it to read, and one to write."""

    model: str = option(
        "", "A run, an export folder (its newest version), one version, or hf://owner/name."
    )
    input_file: str = option("", "The table to read.")
    output_file: str = option("", "Where to write: .csv, .tsv, .jsonl, .json, .parquet or .xlsx.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("model", "input_file", "output_file"):
            if not getattr(self, name):
                raise UserError(f"`{name}` is required.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RankSettings(AnsweringSettings, PredictSettings):
    query_column: str | None = option(None, "The column of `input_file` that holds the queries.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.candidates_file:
            raise UserError("`candidates_file` is required.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DedupeSettings(TableSettings, DuplicateSettings, PredictSettings):
    text_column: str | None = option(None, "The texts' column: a name or a 1-based position.")
    pairs: bool = option(True, "Write the duplicate pairs too. `pairs=False` writes only clusters.")
    pairs_file: str | None = option(
        None, "Where they go. By default, `output_file` with .pairs before its extension."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pairs_file and not self.pairs:
            raise UserError("Pass either `pairs_file` or `pairs=False`, not both.")
