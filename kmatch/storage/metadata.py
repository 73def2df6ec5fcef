"""The shapes of the JSON that runs and exports store.

Every release must read what earlier ones wrote, so a key is never renamed, and a key that was
added after format version 1 is `NotRequired`.
"""

from typing import Any, NotRequired, TypedDict

Json = dict[str, Any]
SideChecksums = dict[str, list[int]]  # An export's `sides.json`, for `text_a` and `text_b`.


class DataManifest(TypedDict):
    """`data/manifest.json`: which files were read, and how."""

    fingerprint: str
    settings: Json
    input_digests: NotRequired[list[str]]


class SplitSummary(TypedDict):
    """The counts of one split. The last four keys depend on the task."""

    pairs: int
    files: dict[str, int]  # The number of pairs from each file, in order.
    columns: dict[str, str]
    unused_columns: NotRequired[list[str]]
    split_off_train: bool
    left_out: dict[str, int]  # The number of rows for each reason.
    rows_with_extra_cells: int
    label_counts: NotRequired[dict[str, int]]
    queries: NotRequired[int]
    answerable_queries: NotRequired[int]
    extra_query_texts: NotRequired[int]


class DataSummary(TypedDict):
    """`data/summary.json`: what ingest understood."""

    source: str
    task: str
    labels: list[str]
    positive_label: str | None
    label_range: list[float]
    columns: dict[str, str]  # The column's name for each role, such as `text_a`.
    unused_columns: NotRequired[list[str]]
    splits: dict[str, SplitSummary]
    overlaps: dict[str, dict[str, int]]  # What each held-out split shares with train.
    warnings: list[str]


class TokensManifest(TypedDict):
    """`tokens/manifest.json`: where the tokenizer came from."""

    fingerprint: str
    embeddings: str | None
    backbone: str | None
    max_length: int


class Selection(TypedDict):
    """How a run's checkpoint is chosen, as resolved from its settings and its data."""

    metric: str
    folds: int  # With 0, dev chooses.


class Verdict(TypedDict):
    """A model's metric beside a baseline's on the same pairs. Intervals are 95% ones, if known."""

    metric: str
    value: float
    interval: list[float] | None
    baseline: str
    baseline_value: float
    gain_interval: list[float] | None
    pairs: int
    evidence: int  # See `Task.evidence`.


class Trial(TypedDict):
    """One row of the table of what train tried. A row that was not measured has only a `note`."""

    name: str
    value: float | None
    interval: list[float] | None
    loss: float | None
    pairs_per_second: float | None
    note: str


class Choice(TypedDict):
    """`train/choice.json`: what train tried, and the flags that train the winner directly."""

    effort: str
    metric: str
    pairs: int
    trials: list[Trial]
    flags: Json


class TrainingManifest(TypedDict):
    """`train/manifest.json`: the resolved settings, written when training begins."""

    settings: Json
    identity: Json  # The same settings, with a digest in place of each local path.
    warnings: list[str]
    revision: NotRequired[str | None]  # The commit of the hub model that the run started from.
    selection: NotRequired[Selection]


class TrainingSummary(TypedDict):
    """`train/summary.json`: how training went, written when it ends."""

    steps: int
    stopped_early: bool
    best_step: int
    metric: str
    best_value: float | None
    pairs_per_second: float | None
    precision: str
    train_pairs: int
    backend: str
    device: str
    cross_validation: NotRequired[Verdict]
    threshold: NotRequired[str]  # Sentences on a two-class model's threshold.


class CheckpointNotes(TypedDict):
    """What `train/best.safetensors` holds besides the weights."""

    matcher: str
    config: Json  # The arguments of the matcher's constructor.
    step: int
    task: Json  # The task as calibrated on dev, from `Task.to_dict`.
    dev: Json  # The metrics on dev.


class SharedAnswers(TypedDict):
    """Records which of an FAQ's entries shared an answer when its cut-off was chosen."""

    column: str
    groups: str  # A digest of those sets, which the answers' wording and order do not change.


class MatchMetadata(TypedDict):
    """Describes the FAQ behind an export's `match` signature."""

    fingerprint: str
    candidates: int
    top_k: int
    shortlist: str
    cutoff: float | None
    has_answers: bool
    shared_answers: NotRequired[SharedAnswers | None]


class ModelMetadata(TypedDict):
    """An export's `kmatch.json`. It also holds the task's fields, which `task_from_dict` reads."""

    format_version: int
    task: str
    matcher: str
    step: int
    precision: str
    symmetric: bool
    head: str | None
    unknown_id: int | None  # None if the tokenizer gives unknown words different ids.
    columns: dict[str, str]  # What the training file called `text_a` and `text_b`.
    dev_metrics: dict[str, float]
    blended: NotRequired[bool]  # Whether the score includes signals of spelling and numbers.
    prompts: NotRequired[list[str]]  # What opens the texts of side a and of side b, if anything.
    match: NotRequired[MatchMetadata]
    format: NotRequired[str]  # That of an export. Without it, the export is a SavedModel.
    early_exit: NotRequired[str]  # What it changed on dev, if the export has it.
    kmatch_version: NotRequired[str]
    input_digests: NotRequired[list[str]]
