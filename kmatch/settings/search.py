"""The settings of searching many texts: shortlists, FAQs, duplicates and hard negatives."""

import dataclasses

from kmatch.errors import UserError
from kmatch.settings.data import TableSettings
from kmatch.settings.options import Options, fields_of, option

BM25 = "bm25"
FAQ_ENCODER = "sentence-transformers/all-mpnet-base-v2"
SEARCH_ENCODER = "ibm-granite/granite-embedding-small-english-r2"
MULTILINGUAL_SEARCH_ENCODER = "ibm-granite/granite-embedding-97m-multilingual-r2"
MULTILINGUAL_FAQ_ENCODER = MULTILINGUAL_SEARCH_ENCODER
SHORTLIST_SIZE = 50
FEW_CANDIDATES = 256
FALSE_ANSWER_RATE = 0.1
FAQ_TOP_K, SEARCH_TOP_K, EVALUATION_TOP_K = 5, 10, 1000
DEFAULT_MARGIN = 0.05


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShortlistSettings(Options):
    """Chooses the cheap first search, which picks the texts that the model then scores."""

    shortlist: str | None = option(
        None,
        f"What picks the texts that the model scores: {BM25}, or an sbert run, export or "
        f"hf://owner/name. By default an sbert model does it itself. Others use {BM25}, which "
        "for documents is fused with an encoder that suits their language.",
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

    candidates_file: str | None = option(
        None, "A table of candidates: documents or an FAQ. By default, the model's own FAQ."
    )
    candidate_column: str | None = option(
        None, "The candidates' column or columns, by name or position.", columns=True
    )
    answer_column: str | None = option(
        None,
        "The candidates' column of answers, by default one named like that. Candidates with one "
        "answer are listed once, and count as right together.",
    )
    top_k: int | None = option(
        None,
        f"How many candidates a query gets. By default {FAQ_TOP_K} from an FAQ, {SEARCH_TOP_K} "
        f"from documents, and {EVALUATION_TOP_K:,} to evaluate on qrels.",
        at_least=1,
    )
    allow_swapped: bool = option(False, "Accept candidates that were queries in training.")

    def refuse_without_candidates(self, group: type[Options], *names: str) -> None:
        """Refuses the settings of `group`, and those in `names`, as there are no candidates."""
        for name in [*fields_of([group]), *names]:
            if self.is_changed(name):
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
class SearchSettings(FAQSettings, TableSettings):
    """Names the documents to search, and where their index is kept."""

    index_dir: str | None = option(
        None,
        "The folder that keeps the documents' index, which then needs no `candidates_file`. By "
        "default it is kept in the user's cache.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class JudgingSettings(Options):
    """Names what says whether a search or an FAQ answers rightly."""

    qrels_file: str | None = option(
        None, "Which documents of `candidates_file` are relevant to each query of `input_file`."
    )
    query_column: str | None = option(None, "The column that holds the queries.", columns=True)
    unanswerable_file: str | None = option(
        None, "Real queries that the FAQ cannot answer, to set the cut-off on."
    )
    false_answer_rate: float | None = option(
        None,
        "The share of queries with no right candidate that the cut-off may let through. By default "
        f"the last one asked for with these candidates, or {FALSE_ANSWER_RATE}.",
        above=0,
        below=1,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class UnpairedSettings(JudgingSettings):
    """Names training data that is not a table of pairs: an FAQ, or a corpus with qrels."""

    faq_file: str | None = option(None, "An FAQ to train on: questions, each with its answer.")
    input_file: str | None = option(None, "The queries that `qrels_file` judges.")
    candidates_file: str | None = option(None, "The documents that `qrels_file` judges.")
    candidate_column: str | None = option(
        None, "The column of the FAQ's questions, or of the documents' text.", columns=True
    )
    answer_column: str | None = option(None, "The column of the FAQ's answers or intents.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_not_both("faq_file", "qrels_file")
        needs = dict.fromkeys(["unanswerable_file", "false_answer_rate"], ("faq_file",))
        needs |= {"answer_column": ("faq_file",), "input_file": ("qrels_file",)}
        needs |= {"candidates_file": ("qrels_file",), "qrels_file": ("candidates_file",)}
        for name in ("query_column", "candidate_column", *needs):
            others = needs.get(name, ("faq_file", "qrels_file"))
            if self.is_changed(name) and not any(map(self.is_changed, others)):
                raise UserError(f"`{name}` needs a `{'` or a `'.join(others)}`.")

    @property
    def is_given(self) -> bool:
        return self.faq_file is not None or self.qrels_file is not None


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
