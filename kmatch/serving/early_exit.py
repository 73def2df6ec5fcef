"""Fits early exit to a model's own scores on lists of dev's texts, which needs no labels."""

import logging
from typing import TYPE_CHECKING

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.indexes.bm25 import BM25Index
from kmatch.inference.portable.exits import LIST_SIZE, TOP_K, Exits, profile_of, strangeness
from kmatch.progress import with_progress
from kmatch.serving.exit_schedule import choose_kept, measure, ranks_of

if TYPE_CHECKING:
    from kmatch.inference.portable.runtime import PortableRuntime

Lists = dict[str, list[str]]  # The candidates of each query.

_FEWEST_LISTS, _MOST_LISTS = 20, 120
_ENOUGH_CHARACTERS = 3_000_000  # This much text takes MiniLM two minutes of one core.
_FOLDS = 5
_RIDGE = 0.4  # The penalty on each feature, as a share of its variance.
_RANK_OFFSET = 3  # The heads learn -log(rank + this), with ranks from 0.
_LEAST_SAVING = 0.1
# These quantiles of dev set the limits on a list's strangeness and on a pair's length.
_USUAL_LISTS, _USUAL_PAIRS = 0.95, 0.99
_MARGIN = 1.2  # This raises the first limit, as new lists score higher than those it was set on.

log = logging.getLogger(__name__)


def lists_from(dev: Pairs) -> Lists:
    """Returns lists of each query's own candidates, filled up with the nearest others by BM25."""
    own: dict[str, list[str]] = {}
    for query, text in dev:
        own.setdefault(query, []).append(text)
    texts = sorted({text for _, text in dev})
    if len(own) < _FEWEST_LISTS or len(texts) < LIST_SIZE:
        log.info(
            f"Early exit is off: showing it safe takes {_FEWEST_LISTS} queries and {LIST_SIZE} "
            f"candidates in dev, which has {len(own):,} and {len(texts):,}."
        )
        return {}
    queries = list(own)
    queries = [queries[at] for at in np.random.default_rng(0).permutation(len(own))[:_MOST_LISTS]]
    lists, characters = {}, 0
    for query, nearest in zip(queries, BM25Index(texts).search(queries, LIST_SIZE)[0], strict=True):
        filled = dict.fromkeys([*own[query], *(texts[at] for at in nearest)])
        lists[query] = list(filled)[:LIST_SIZE]
        characters += sum(len(query + text) for text in lists[query])
        if characters > _ENOUGH_CHARACTERS and len(lists) >= 2 * _FEWEST_LISTS:
            break
    return lists


def fit(runtime: "PortableRuntime", lists: Lists) -> tuple[Exits | None, str]:
    """Returns the exits, or None if no safe ones save work, and a report of what they change."""
    by_exit: list[list[np.ndarray]] = [[] for _ in runtime.network.blocks[1:]]
    scores, lengths = [], []
    for query, texts in with_progress(lists.items(), "Fitting early exit", "lists"):
        ranking = runtime.ranking(query, texts)
        for number, features in enumerate(by_exit):
            features.append(ranking.features(ranking.everything, number))
        scores.append(ranking.scores(ranking.everything))
        lengths.append(ranking.lengths)
    final = np.array(scores)
    # The heads learn ranks, since a few outstanding scores would otherwise be all that they fit.
    targets = -np.log(ranks_of(final) + _RANK_OFFSET, dtype=np.float32)
    targets *= final.std(axis=1).mean() / targets.std()
    heads = [_ridge(np.array(features), targets) for features in by_exit]
    kernels, guesses = map(np.array, zip(*heads, strict=True))
    kept = choose_kept(guesses, final)
    effect = measure(kept, guesses, final)
    on = f"{len(lists)} lists of {LIST_SIZE} texts from dev"
    if effect.work > 1 - _LEAST_SAVING:
        return None, f"Early exit is off: on {on}, too few could be dropped safely."
    profiles = np.array(list(map(profile_of, by_exit[0])))
    usual = np.array([profiles.mean(axis=0), profiles.std(axis=0)])
    strangest = np.quantile([strangeness(each, usual) for each in profiles], _USUAL_LISTS)
    longest = np.quantile(lengths, _USUAL_PAIRS)
    return Exits(kernels, kept, longest, usual, _MARGIN * strangest), (
        f"Early exit is on, within its limit of loss, and runs {effect.work:.0%} of the layers. On "
        f"{on}, it changed the best text in {effect.best_changed:.0%}. It replaced "
        f"{effect.replaced:.0%} of the top {TOP_K}'s entries, which is at least one in "
        f"{effect.top_changed:.0%} of the lists."
    )


def _ridge(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits `[lists, candidates, features]` to the targets, as both vary within each list.

    Returns the kernel, and each list's guesses by a kernel that was fitted without it.
    """
    x, y = (each - each.mean(axis=1, keepdims=True) for each in (features, targets))
    folds = [slice(start, None, _FOLDS) for start in range(_FOLDS)]
    squares, products = (
        np.array([np.tensordot(x[fold], other[fold], ([0, 1], [0, 1])) for fold in folds], float)
        for other in (x, y)
    )
    square, product, held_out = squares.sum(axis=0), products.sum(axis=0), np.empty_like(y)
    square += np.diag(_RIDGE * square.diagonal() + 1e-6)
    for fold, own_square, own_product in zip(folds, squares, products, strict=True):
        held_out[fold] = x[fold] @ np.linalg.solve(square - own_square, product - own_product)
    return np.linalg.solve(square, product).astype(np.float32), held_out
