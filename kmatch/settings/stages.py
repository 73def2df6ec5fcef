"""The settings of the stages that use a run or a model: what each one reads and writes."""

import dataclasses

from kmatch.errors import UserError
from kmatch.settings.data import TableSettings
from kmatch.settings.options import Options, option
from kmatch.settings.search import (
    AnsweringSettings,
    DuplicateSettings,
    JudgingSettings,
    LinkingSettings,
    SearchSettings,
)
from kmatch.settings.training import INT8, RANKING_QUERIES, SCORING_PRECISIONS

EFFORTS = ("quick", "normal", "thorough")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunSettings(Options):
    """Says where train and ingest put their run."""

    run_dir: str | None = option(None, "The run's folder. By default, runs/<config>-<hash>.")
    overwrite: bool = option(False, "Replace a run that has other data or settings.")
    effort: str | None = option(
        None,
        "How much work train may spend on choosing a model, if no `matcher` is named. By default "
        "normal.",
        EFFORTS,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateSettings(JudgingSettings, SearchSettings):
    run_dir: str = option("", "The folder that train printed. With qrels, none is needed.")
    precision: str = option(
        "float32", "The precision to score in, whatever training used.", SCORING_PRECISIONS
    )
    split: str | None = option(
        None, "The split to measure on, by default dev.", ("train", "dev", "test")
    )
    input_file: str | None = option(
        None,
        "What to evaluate on instead: labelled pairs (a path or glob), questions with their "
        "answers for a run from an FAQ, or for `qrels_file` the queries or a TREC run.",
    )
    ignore_label: tuple[str, ...] = option((), "A label of `input_file` to leave out, too.")
    ranking_queries: str | None = option(
        None, "The queries that ranking metrics count. By default, as in training.", RANKING_QUERIES
    )
    suspects_file: str | None = option(
        None, "Where to list the labels of train and dev that are most likely to be wrong."
    )
    model: str = option("", "With qrels, an export or hf://owner/name in place of `run_dir`.")
    output_dir: str | None = option(
        None, "With qrels, where the results go. By default in the run, or else under runs."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_not_both("split", "input_file")
        self.require_not_both("run_dir", "model")
        if self.candidates_file is not None and self.ranking_queries:
            raise UserError("`ranking_queries` does not apply to a `candidates_file`.")
        if self.qrels_file is None:
            if not self.run_dir:
                raise UserError("`run_dir` is required, unless there is a `qrels_file`.")
            for name in filter(self.is_changed, ("index_dir", "output_dir")):
                raise UserError(f"`{name}` applies only with a `qrels_file`.")
        elif self.input_file is None:
            raise UserError("`qrels_file` needs an `input_file`: the queries, or a TREC run.")
        else:
            unused = ("ignore_label", "suspects_file", "unanswerable_file", "false_answer_rate")
            for name in filter(self.is_changed, (*unused, "ranking_queries", "answer_column")):
                raise UserError(f"`{name}` does not apply to a `qrels_file`.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ThresholdSettings(Options):
    threshold: float | None = option(
        None,
        "With two classes, the lowest score that is positive. A score is log-odds: 0 is a "
        "probability of 0.5, and 2.2 of 0.9. By default, the model's own.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportSettings(AnsweringSettings, ThresholdSettings):
    run_dir: str = option("", "The folder that train printed.", required=True)
    export_dir: str | None = option(
        None, "The folder of numbered versions. By default, saved_models/<the run's name>."
    )
    format: str = option(
        "savedmodel",
        "A version for TF Serving, a faster one that needs no TensorFlow, or a new folder that "
        "sentence-transformers loads.",
        ("savedmodel", "portable", "huggingface"),
    )
    precision: str | None = option(
        None,
        "The precision to score in. By default int8 for a portable export, and else float32.",
        SCORING_PRECISIONS,
    )
    early_exit: bool = option(
        True, "Let a portable cross-encoder drop hopeless candidates early, if dev shows it safe."
    )
    force: bool = option(
        False, "Add the version even if it is worse than the newest, or has other outputs."
    )
    tolerance: float = option(
        0.01,
        "How far the dev metric may fall below the newest version's, or in int8 below float32's.",
        at_least=0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format == "portable" and self.chosen_precision not in (INT8, "float32"):
            raise UserError("With `format=portable`, `precision` must be int8 or float32.")
        if self.format != "portable" and self.precision == INT8:
            raise UserError("`precision=int8` needs `format=portable`.")

    @property
    def chosen_precision(self) -> str:
        return self.precision or (INT8 if self.format == "portable" else "float32")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadSettings(Options):
    precision: str | None = option(
        None,
        "The precision to score in, by default float32. An export keeps its own.",
        SCORING_PRECISIONS,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictSettings(LoadSettings):
    """Names a model, a table for it to read, and a table to write."""

    model: str = option(
        "",
        "A run, an export folder (its newest version), one version, or hf://owner/name.",
        required=True,
    )
    input_file: str = option("", "The table to read.", required=True)
    output_file: str = option(
        "", "Where to write: .csv, .tsv, .jsonl, .json, .parquet or .xlsx.", required=True
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RankSettings(AnsweringSettings, SearchSettings, PredictSettings):
    model: str = option(
        "", "A run, an export or hf://owner/name. By default, an encoder for the texts' language."
    )
    output_file: str = option(
        "", "Where to write: .csv, .tsv, .jsonl, .json, .parquet, .xlsx or .trec.", required=True
    )
    query_column: str | None = option(
        None, "The column or columns of `input_file` that hold the queries.", columns=True
    )
    early_exit: bool = option(True, "Drop hopeless candidates early, if the export can.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_not_both("index_dir", "cutoff")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordSettings(TableSettings, PredictSettings):
    """What dedupe and link share: they need no model, and can ask for labels."""

    model: str = option(
        "", "A run, an export or hf://owner/name. With none, spelling and meaning decide."
    )
    label_file: str | None = option(
        None, "Where to write the pairs most worth labelling, as a sheet that train reads."
    )
    label_count: int = option(100, "How many pairs `label_file` gets.", at_least=1)
    seed: int = option(0, "Seeds the choice of those pairs.", at_least=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DedupeSettings(DuplicateSettings, RecordSettings):
    deduplicated_file: str | None = option(None, "Where to write the first row of each cluster.")
    clusters_file: str | None = option(
        None, "An earlier `output_file`. Its clusters keep their numbers, and new rows join them."
    )
    pairs: bool = option(True, "Also write the duplicate pairs, and the doubtful ones.")
    pairs_file: str | None = option(
        None, "The duplicate pairs. By default, `output_file` with .pairs before its extension."
    )
    review_file: str | None = option(
        None, "The doubtful pairs. By default, `output_file` with .review before its extension."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_not_both("pairs_file", "pairs")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkSettings(LinkingSettings, RecordSettings):
    candidates_file: str = option("", "The table to find each row's match in.", required=True)
