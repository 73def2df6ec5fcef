"""How to match against many texts: the shortlist, an FAQ's file and its cut-off."""

import dataclasses

from kmatch.errors import UserError
from kmatch.settings.data import SEPARATORS, FileSettings
from kmatch.settings.options import Options, option

BM25 = "bm25"
SHORTLIST_SIZE = 50
FEW_CANDIDATES = 256
FALSE_ANSWER_RATE = 0.1


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableSettings(Options):
    """How to read tables that hold no pairs."""

    encoding: str = option("utf-8", "The encoding of the text files read.")
    header: str = option("auto", "Whether their first row names columns.", ("auto", "yes", "no"))
    sheet: str | None = option(None, "The sheet to read in each workbook.")
    separator: str = option(
        "auto", "What separates their cells; none for a text a line.", ("auto", *SEPARATORS)
    )

    @property
    def reading(self) -> FileSettings:
        return FileSettings(
            encoding=self.encoding, header=self.header, sheet=self.sheet, separator=self.separator
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShortlistSettings(Options):
    shortlist: str | None = option(
        None,
        f"What picks the texts that the model scores: {BM25}, or an sbert run, export or "
        f"hf://owner/name. By default an sbert model does it itself, and others use {BM25}.",
    )
    shortlist_size: int | None = option(
        None,
        f"How many it picks for each text, by default {SHORTLIST_SIZE}. With neither flag, up to "
        f"{FEW_CANDIDATES} texts need no shortlist.",
        at_least=1,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class FAQSettings(ShortlistSettings):
    candidates_file: str | None = option(None, "A table of candidates, such as an FAQ.")
    candidate_column: str | None = option(None, "Its texts' column: a name or a 1-based position.")
    top_k: int = option(5, "How many candidates a query gets.", at_least=1)
    allow_swapped: bool = option(False, "Go on though the candidates look like training's text_a.")

    def require_candidates_for(self, group: type[Options], *names: str) -> None:
        """For a stage that has other work too: `group` and `names` are its flags for an FAQ."""
        for name in [*(field.name for field in dataclasses.fields(group)), *names]:
            if self.candidates_file is None and getattr(self, name) != getattr(type(self), name):
                raise UserError(f"`{name}` applies only with a `candidates_file`.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnsweringSettings(FAQSettings, TableSettings):
    cutoff: float | None = option(
        None,
        "The lowest score that answers a query. By default, the one that evaluate chose, or else "
        "a two-class model's own threshold.",
    )
    answer_all: bool = option(False, "Use no cut-off.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.answer_all and self.cutoff is not None:
            raise UserError("Pass either `cutoff` or `answer_all=True`, not both.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DuplicateSettings(ShortlistSettings):
    threshold: float | None = option(
        None, "The lowest score of a duplicate. By default, the model's own."
    )
