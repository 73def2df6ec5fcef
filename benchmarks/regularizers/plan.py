"""Lists the runs of the study of the regularizers, and how a gain is to be tested.

A `Grid` is a fixed set of cells. A `Trial` looks for a gain where the two sides differ: it screens
each distance and share on dev, and then compares the best one with no regularizer on test, with
seeds that took no part in the choice.
"""

import dataclasses
import itertools
from typing import Any

from kmatch.settings.regularizers import SHARE

Flags = dict[str, Any]
DISTANCES = ("jsd", "mmd", "wd")
NONE = {"regularizer": "none"}
FIXED_WEIGHT = {"regularizer": "wd", "regularizer_weight": 1e-3}
AUTHORS = {
    "regularizer": "wd",
    "regularizer_weight": 1e-5,
    "critic_activation": "linear",
    "critic_clip": 100.0,
    "critic_learning_rate": 1e-4,
    "critic_batches": "epoch",
}
SCREENING_SEEDS, FRESH_SEEDS = (0,), (10, 11, 12, 13, 14)


def with_shares(*shares: float) -> list[Flags]:
    return [
        {"regularizer": name} | ({} if share == SHARE else {"regularizer_share": share})
        for name, share in itertools.product(DISTANCES, shares)
    ]


@dataclasses.dataclass(frozen=True)
class Grid:
    """One matcher on one dataset, with each of several regularizers and seeds."""

    dataset: str
    common: Flags
    variants: list[Flags]
    seeds: tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Trial(Grid):
    """A grid whose best variant on dev is then trained with fresh seeds, beside no regularizer."""

    variants: list[Flags] = dataclasses.field(default_factory=lambda: with_shares(0.03, 0.3))
    seeds: tuple[int, ...] = SCREENING_SEEDS
    regularized: Flags = dataclasses.field(default_factory=dict)  # These need a regularizer.


_DECATT, _RE2 = {"matcher": "decatt"}, {"matcher": "re2"}
_TRECQA = {"epochs": 2, "eval_steps": 200, "ranking_queries": "all"}
_DEFAULTS = [NONE, *with_shares(SHARE)]
_SHARES = with_shares(0.001, 0.003, 0.01)
_THREE, _FIVE = (0, 1, 2), (0, 1, 2, 3, 4)
_SBERT = {"matcher": "sbert"}

PLAN: dict[str, list[Grid]] = {
    "shares": [
        Grid("wikiqa", _DECATT, [NONE, *_SHARES], _THREE),
        Grid("trecqa", _DECATT | _TRECQA, [NONE, *_SHARES], _THREE),
    ],
    "default": [
        Grid("wikiqa", _RE2, _DEFAULTS, _THREE),
        Grid("wikiqa", _DECATT, _DEFAULTS, _FIVE),
        Grid("trecqa", _DECATT | _TRECQA, _DEFAULTS, _FIVE),
    ],
    "recipes": [
        Grid("wikiqa", _RE2, [AUTHORS, FIXED_WEIGHT], _THREE),
        Grid("wikiqa", _DECATT, [AUTHORS, FIXED_WEIGHT], _FIVE),
    ],
    "gaps": [
        # German's word pieces mean little to this English encoder, so they are left free to learn.
        Trial("stsb-en-de", _SBERT | {"train_embeddings": True, "epochs": 6}),
        Trial("cranfield", _SBERT | {"loss": "listwise"}),
        Trial(
            "wikiqa-300",
            _SBERT | {"loss": "listwise", "epochs": 3},
            regularized={"unlabelled_file": "unlabelled.csv"},
        ),
    ],
    "tables": [
        Grid("sick", _DECATT, _DEFAULTS, _THREE),
        Grid("sick", _RE2, _DEFAULTS, _THREE),
        Grid("trecqa", _RE2 | _TRECQA, _DEFAULTS, _THREE),
        Grid("snli", _DECATT | {"epochs": 6}, [*_DEFAULTS, FIXED_WEIGHT], _THREE),
    ],
}
