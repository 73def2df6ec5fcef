"""The settings of searching many texts: shortlists, FAQs, duplicates and hard negatives."""

import dataclasses

from kmatch.errors import UserError
from kmatch.settings.data import TableSettings
from kmatch.settings.options import Options, fields_of, option

BM25 = "bm25"
SHORTLIST_SIZE = 50
FEW_CANDIDATES = 256
FALSE_ANSWER_RATE = 0.1
DEFAULT_MARGIN = 0.05


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShortlistSettings(Options):
    """Chooses the cheap first search, which picks the texts that the model then scores."""

    shortlist: str | None = option(
        None,
        f"What picks the texts that the model scores: {BM25}, or an sbert run, export or "
        f"hf://owner/name. By default an sbert model does it itself, and others use {BM25}.",
    )
    shortlist_size: int | None = option(
        None,
        f"The length of the shortlist, by default {SHORTLIST_SIZE}. With neither flag, up to "
        f"{FEW_CANDIDATES} texts are all scored.",
        at_least=1,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class FAQSettings(ShortlistSettings):
    """Names the candidates that each query is ranked against."""

    candidates_file: str | None = option(None, "A table of candidates, such as an FAQ.")
    candidate_column: str | None = option(
        None, "The candidates' column or columns, by name or position.", columns=True
    )
    top_k: int = option(5, "How many candidates a query gets.", at_least=1)
    allow_swapped: bool = option(False, "Accept candidates that were queries in training.")

    def require_candidates_for(self, group: type[Options], *names: str) -> None:
        """Refuses the settings of `group`, and those in `names`, if there are no candidates."""
        for name in [*fields_of([group]), *names]:
            if self.candidates_file is None and self.is_changed(name):
                raise UserError(f"`{name}` applies only with a `candidates_file`.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnsweringSettings(FAQSettings, TableSettings):
    """Adds the cut-off, below which a query gets no answer."""

    cutoff: float | None = option(
        None,
        "The lowest score that answers a query. By default, the one that evaluate chose, or else "
        "a two-class model's own threshold.",
    )
    answer_all: bool = option(False, "Answer every query, with no cut-off.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_not_both("cutoff", "answer_all")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DuplicateSettings(ShortlistSettings):
    """Says what to compare, and how alike two records must be to match."""

    text_column: str | None = option(
        None, "The columns to compare. By default, all that describe the row.", columns=True
    )
    threshold: float | None = option(
        None, "The lowest score of a match. By default, the model's own."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkingSettings(DuplicateSettings):
    """Says which columns of two tables correspond, and how many rows may share a match."""

    candidate_column: str | None = option(
        None, "The candidates' columns, in the order of `text_column`.", columns=True
    )
    many_to_one: bool = option(False, "Let several rows match the same candidate.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MineSettings(Options):
    """Says which matching pairs to read, what to hold out, and how many negatives to find."""

    input_file: str = option("", "Matching pairs, with no labels: a path or a glob.", required=True)
    output_dir: str = option(
        "", "Where to write train.jsonl, dev.jsonl and any test.jsonl.", required=True
    )
    overwrite: bool = option(False, "Replace the files of an earlier mining.")
    dev_file: str | None = option(None, "Matching pairs for dev. By default, some of the input.")
    test_file: str | None = option(None, "Matching pairs for test.")
    held_out_file: tuple[str, ...] = option(
        (), "Other pairs, labelled or not, whose queries are kept out. Can be repeated."
    )
    dev_fraction: float | None = option(
        None,
        "The share that becomes dev. By default a tenth, up to about 2,000 pairs.",
        above=0,
        at_most=0.4,
    )
    test_fraction: float = option(0.0, "The share that becomes test.", at_least=0, at_most=0.4)
    negatives: int = option(
        4, "Hard negatives for each question in train.", at_least=0, at_most=1000
    )
    random_negatives: int = option(
        2, "Random negatives for each question in train.", at_least=0, at_most=1000
    )
    eval_negatives: int = option(
        19, "Hard negatives for each question in dev and test.", at_least=1, at_most=1000
    )
    near_copy: float = option(
        0.8, "The share of their words that two near-copies have in common.", above=0, at_most=1
    )
    shortlist: str = option(
        BM25, f"What finds hard negatives: {BM25}, or an sbert run, export or hf://owner/name."
    )
    margin: float | None = option(
        None,
        "With a model, how far a negative's cosine must be below the right answer's. "
        f"By default {DEFAULT_MARGIN}.",
        at_least=-2,
        at_most=1,
    )
    seed: int = option(0, "Seeds the random negatives.", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        for split in ("dev", "test"):
            if getattr(self, f"{split}_file") and getattr(self, f"{split}_fraction"):
                raise UserError(f"Pass either `{split}_file` or `{split}_fraction`, not both.")
        if not self.negatives + self.random_negatives:
            raise UserError("`negatives` and `random_negatives` are both 0. Raise one of them.")
        if self.margin is not None and self.shortlist == BM25:
            raise UserError("`margin` applies only when `shortlist` names a model.")
