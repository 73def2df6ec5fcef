"""Which matching pairs to read, what to hold out, and how many negatives to find."""

import dataclasses

from kmatch.errors import UserError
from kmatch.settings.options import Options, option
from kmatch.settings.search import BM25

DEFAULT_MARGIN = 0.05


@dataclasses.dataclass(frozen=True, kw_only=True)
class MineSettings(Options):
    input_file: str = option("", "Matching pairs, with no labels: a path or a glob.")
    output_dir: str = option("", "Where to write train.jsonl, dev.jsonl and any test.jsonl.")
    overwrite: bool = option(False, "Replace those files.")
    dev_file: str | None = option(None, "Matching pairs for dev. Split off when not given.")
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
    negatives: int = option(4, "Hard negatives a question in train.", at_least=0, at_most=1000)
    random_negatives: int = option(
        2, "Random negatives a question in train.", at_least=0, at_most=1000
    )
    eval_negatives: int = option(
        19, "Hard negatives a question in dev and test.", at_least=1, at_most=1000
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
        for name in ("input_file", "output_dir"):
            if not getattr(self, name):
                raise UserError(f"`{name}` is required.")
        for split in ("dev", "test"):
            if getattr(self, f"{split}_file") and getattr(self, f"{split}_fraction"):
                raise UserError(f"Pass either `{split}_file` or `{split}_fraction`, not both.")
        if not self.negatives + self.random_negatives:
            raise UserError("`negatives` and `random_negatives` are both 0. Raise one of them.")
        if self.margin is not None and self.shortlist == BM25:
            raise UserError("`margin` applies only when `shortlist` names a model.")
