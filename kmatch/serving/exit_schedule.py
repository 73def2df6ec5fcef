"""Chooses how many candidates each early exit keeps.

`guesses` is `[exits, lists, candidates]`, and `scores` has the full model's `[lists, candidates]`.
With no labels, a candidate is worth one over its rank by the full model. A list's loss is one minus
the nDCG of what is left, by those gains.
"""

import functools
from typing import NamedTuple

import numpy as np

from kmatch.inference.portable.exits import FEWEST_SPARE, LIST_SIZE, TOP_K

MOST_LOSS = 0.01  # The mean loss must be below this, with 95% confidence.
_COUNTS = np.geomspace(LIST_SIZE, TOP_K + FEWEST_SPARE, 12).round().astype(int)
_PRICES = np.geomspace(1, 128, 15)  # Each says how much work a unit of loss is worth.


class Effect(NamedTuple):
    work: float  # The share of all blocks that still run.
    loss: float  # An upper bound on the mean loss.
    best_changed: float  # The share of lists whose best candidate was dropped.
    top_changed: float  # The share of lists in which any of the top ones was.
    replaced: float  # The share of top candidates that were dropped.


def choose_kept(guesses: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Returns how many candidates each exit keeps, for the least work within `MOST_LOSS`.

    For each price, it minimizes work plus price times loss, by changing one exit at a time.
    """
    effect_of = functools.cache(lambda kept: measure(np.array(kept), guesses, scores))
    best = everything = (LIST_SIZE,) * len(guesses)
    for price in _PRICES:
        kept = everything
        for number in [*reversed(range(len(guesses)))] * 2:
            options = [_with_count(kept, number, count) for count in _COUNTS]
            costs = [effect.work + price * effect.loss for effect in map(effect_of, options)]
            kept = options[np.argmin(costs)]
        if effect_of(kept).loss <= MOST_LOSS and sum(kept) < sum(best):
            best = kept
    return np.array(best)


def _with_count(kept: tuple[int, ...], number: int, count: int) -> tuple[int, ...]:
    """Sets one exit's count, and moves any other that would make the counts rise."""
    before, after = kept[:number], kept[number + 1 :]
    return *(max(n, count) for n in before), count, *(min(n, count) for n in after)


def measure(kept: np.ndarray, guesses: np.ndarray, scores: np.ndarray) -> Effect:
    """Returns what it does to keep `kept[n]` candidates at exit n."""
    is_left = np.ones(scores.shape, bool)
    for count, own in zip(kept, guesses, strict=True):
        is_left = ranks_of(np.where(is_left, own, -np.inf)) < count
    ranks, places = ranks_of(scores), np.arange(TOP_K)
    returned = np.sort(np.where(is_left, ranks, LIST_SIZE), axis=1)[:, :TOP_K]
    discounts = 1 / np.log2(places + 2)
    losses = 1 - (discounts / (returned + 1)).sum(axis=1) / (discounts / (places + 1)).sum()
    return Effect(
        work=(LIST_SIZE + kept.sum()) / (LIST_SIZE * (len(kept) + 1)),
        loss=losses.mean() + 1.65 * losses.std(ddof=1) / len(losses) ** 0.5,
        best_changed=(returned[:, 0] > 0).mean(),
        top_changed=(returned[:, -1] >= TOP_K).mean(),
        replaced=(returned >= TOP_K).mean(),
    )


def ranks_of(scores: np.ndarray) -> np.ndarray:
    """Returns each candidate's place in its list, from 0."""
    return np.argsort(-scores, axis=1, stable=True).argsort(axis=1)
