"""Gives wrong answers to matching pairs that have no labels, as the mine stage does by default."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

from kmatch.data.pairs import read_texts
from kmatch.ingestion.sources import Source
from kmatch.ingestion.split_reader import HELD_OUT, REPEATED, Layout, MinedPair, UsableRows
from kmatch.mining.groups import mine_split
from kmatch.mining.negatives import Group
from kmatch.mining.splits import drop_held_out, split_off
from kmatch.mining.texts import Texts
from kmatch.settings.data import DataSettings
from kmatch.settings.search import MineSettings


def with_mined_negatives(
    rows: Mapping[str, UsableRows], source: Source, scratch: Path
) -> dict[str, UsableRows]:
    """Returns each split's rows with wrong answers added, and a dev split if `rows` has none.

    A split that has labels of its own stays as it is, and its queries are kept out of the others.
    """
    labelled = {name: each for name, each in rows.items() if each.layout != Layout.MATCHES}
    matches = {name: list(read_texts(rows[name].folder)) for name in rows if name not in labelled}
    fraction = source.settings.dev_fraction
    settings = MineSettings(
        input_file=source.description,
        output_dir=str(scratch),
        dev_fraction=None if "dev" in rows or fraction == DataSettings.dev_fraction else fraction,
    )
    texts = Texts(itertools.chain(*matches.values()), settings.near_copy)
    queries = (query for each in labelled.values() for query, _ in read_texts(each.folder))
    given = {name: texts.pairs(set(pairs)) for name, pairs in matches.items()}
    splits = kept = drop_held_out(texts, given, queries)
    if "dev" not in rows:
        splits = split_off(texts, kept, settings)

    first_rows: dict[str, dict[tuple[str, str], int]] = {}
    for name, pairs in matches.items():
        wanted = {(texts.strings[a], texts.strings[b]) for a, b in kept[name].tolist()}
        first_rows[name] = {}
        for row, pair in enumerate(pairs):
            if pair not in wanted:
                rows[name].leave_out(row, HELD_OUT)
            elif first_rows[name].setdefault(pair, row) != row:
                rows[name].leave_out(row, REPEATED)

    mined = {}
    for name in splits:
        origin = name if name in rows else "train"
        groups, _ = mine_split(name, splits, texts, settings, vectors=None)
        pairs_by_row = sorted(_pairs(groups, texts, first_rows[origin]))
        mined[name] = rows[origin].replaced_by(pairs_by_row, scratch / f"mined-{name}")
    return mined | labelled


def _pairs(
    groups: list[Group], texts: Texts, first_rows: Mapping[tuple[str, str], int]
) -> Iterator[MinedPair]:
    """Yields each group's pairs. A wrong answer takes the first row that asks its question."""
    for group in groups:
        question = texts.strings[group.question]
        right = {first_rows[question, texts.strings[at]]: texts.strings[at] for at in group.right}
        for row, answer in right.items():
            yield MinedPair(row, question, answer, is_right=True)
        for at in group.hard + group.random:
            yield MinedPair(min(right), question, texts.strings[at], is_right=False)
