"""Parting matching pairs into train, dev and test, before any negative is chosen."""

from collections.abc import Iterable

import numpy as np

from kmatch.data.numbering import connected_components
from kmatch.errors import UserError
from kmatch.ingestion.splitting import choose_dev
from kmatch.mining.texts import Texts
from kmatch.settings.search import MineSettings
from kmatch.storage import artifacts

Splits = dict[str, np.ndarray]  # For each name, `[pairs, 2]` numbers of texts.

DEV_FRACTION, MOST_DEV_PAIRS = 0.1, 2000


def keep_out(texts: Texts, given: Splits, queries: Iterable[str]) -> Splits:
    """Drops each pair that holds one of `queries`, or a question of a later split, on any side."""
    is_held_out = texts.copies_of(queries)
    kept = {}
    for name, pairs in reversed(given.items()):
        kept[name] = pairs[~is_held_out[pairs].any(axis=1)]
        if not len(kept[name]):
            raise UserError(
                f"No pair is left for {name}: each one holds a held-out query. "
                "Check that the held-out files have questions of their own, in text_a."
            )
        is_held_out |= np.isin(texts.originals, texts.originals[pairs[:, 0]])
    return kept


def split_off(texts: Texts, given: Splits, settings: MineSettings) -> Splits:
    """Adds the splits that were not given, taking their pairs out of train."""
    splits, total = dict(given), len(given["train"])
    fractions = {
        "dev": settings.dev_fraction or min(DEV_FRACTION, MOST_DEV_PAIRS / total),
        "test": settings.test_fraction,
    }
    for name, fraction in fractions.items():
        if fraction and name not in given:
            pairs = splits["train"]
            is_chosen = _choose(texts, pairs, name, fraction * total / len(pairs))
            splits["train"], splits[name] = pairs[~is_chosen], pairs[is_chosen]
    return splits


def _choose(texts: Texts, pairs: np.ndarray, split: str, fraction: float) -> np.ndarray:
    """Marks about `fraction` of the pairs, never parting those that a text links."""
    edges = texts.originals[pairs].T
    components = connected_components(edges, len(texts))[edges[0]]
    _, firsts, clusters, sizes = np.unique(
        components, return_index=True, return_inverse=True, return_counts=True
    )
    # A stock answer can link a great many questions, which would swamp the split.
    is_free = (sizes <= max(fraction * len(pairs), 2 * np.median(sizes)))[clusters]
    if len(np.unique(clusters[is_free])) < 2:
        raise UserError(
            f"These {len(pairs):,} pairs are too few, or too linked by shared questions and "
            f"answers, to split a {split} set off. Add pairs, or pass `{split}_file`."
        )
    names = (artifacts.fingerprint(split, texts.strings[text]) for text in pairs[firsts, 0])
    hashes = np.array([int(name[:16], 16) for name in names], np.uint64)[clusters[is_free]]
    is_chosen = np.zeros(len(pairs), bool)
    share = min(fraction / is_free.mean(), 0.5)
    is_chosen[is_free] = choose_dev(np.stack([hashes] * 3), None, share, grouped=True)
    return is_chosen
