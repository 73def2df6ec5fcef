"""Splits matching pairs into train, dev and test, before any negative is chosen."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from kmatch.data.numbering import connected_components
from kmatch.data.splitting import choose_dev
from kmatch.errors import UserError
from kmatch.mining.reading import MatchReader
from kmatch.mining.summary import list_reasons, log_line
from kmatch.mining.texts import Texts
from kmatch.settings.data import FileSettings
from kmatch.settings.search import MineSettings
from kmatch.storage import artifacts
from kmatch.storage.run import SPLITS
from kmatch.tables.flagged import not_used

Splits = dict[str, np.ndarray]  # For each name, `[pairs, 2]` numbers of texts.

DEV_FRACTION, MOST_DEV_PAIRS = 0.1, 2000


def read_splits(
    files: dict[str, list[Path]],
    held_out: list[Path],
    settings: MineSettings,
    reading: FileSettings,
) -> tuple[Texts, Splits]:
    reader = MatchReader(reading)
    matches = {split: reader.matches(paths) for split, paths in files.items()}
    queries = reader.queries(held_out)
    used = ", ".join(f"{role} = {name}" for role, name in reader.columns.items())
    log_line("Columns", used + not_used(reader.unused_columns))

    texts = Texts(itertools.chain(*matches.values()), settings.near_copy)
    given = {split: texts.pairs(found) for split, found in matches.items()}
    kept = drop_held_out(texts, given, queries)
    count = sum(map(len, kept.values()))
    reader.left_out["held-out query"] = sum(map(len, given.values())) - count
    log_line("Pairs", f"{count:,}{list_reasons('left out', reader.left_out)}")
    return texts, split_off(texts, kept, settings)


def drop_held_out(texts: Texts, given: Splits, queries: Iterable[str]) -> Splits:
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
    return {name: splits[name] for name in SPLITS if name in splits}


def _choose(texts: Texts, pairs: np.ndarray, split: str, fraction: float) -> np.ndarray:
    """Marks about `fraction` of the pairs, `bool[pairs]`. Pairs that share a text stay together."""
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
