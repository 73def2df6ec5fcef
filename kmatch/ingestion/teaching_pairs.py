"""Collects the pairs for a teacher or a regularizer: train's, then unlabelled or mined ones."""

import collections
import itertools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from kmatch.data.pairs import Pairs, write_arrays, write_texts
from kmatch.errors import UserError
from kmatch.formats.cells import folded
from kmatch.settings.data import FileSettings
from kmatch.storage.run import Run
from kmatch.tables.columns import find_columns
from kmatch.tables.rows import read_rows
from kmatch.tables.table import open_table
from kmatch.tables.triplets import answers_in, negative_columns

TextPair = tuple[str, str]

log = logging.getLogger(__name__)


def write_teaching_pairs(run: Run, extra: Iterable[TextPair], folder: Path) -> None:
    """Writes a split in which the `extra` pairs follow train's, with NaN for a label.

    Those that are there already, or that have a query of dev or test on either side, are left out.
    """
    train = Pairs.open(run.pairs_of("train"))
    held_out = {
        folded(text_a)
        for split in run.held_out_splits
        for text_a, _ in Pairs.open(run.pairs_of(split))
    }
    groups, new_groups = list(train.groups), itertools.count(train.groups.max() + 1)
    group_of: dict[int, int] = collections.defaultdict(new_groups.__next__)
    counts: collections.Counter[str] = collections.Counter()

    def kept() -> Iterator[TextPair]:
        seen = set()  # It holds hashes, since the texts might not fit in memory.
        for pair, group in zip(train, train.groups, strict=True):
            query, candidate = map(folded, pair)
            seen.add(hash((query, candidate)))
            group_of.setdefault(hash(query), group)
            yield pair
        for pair in extra:
            query, candidate = map(folded, pair)
            if query in held_out or candidate in held_out:
                counts["with a query of dev or test"] += 1
            elif (key := hash((query, candidate))) in seen:
                counts["repeated"] += 1
            elif not (query and candidate):
                counts["with a blank text"] += 1
            else:
                seen.add(key)
                groups.append(group_of[hash(query)])
                yield pair

    write_texts(folder, kept())
    added = len(groups) - len(train)
    labels = np.pad(train.labels, (0, added), constant_values=np.nan)
    write_arrays(folder, labels, np.array(groups, np.int32), np.pad(train.lines, (0, added)))
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
    log.info(
        f"Pairs to learn from: {len(train):,} from train and {added:,} without labels."
        + (f" Left out: {left_out}." if left_out else "")
    )


def read_unlabelled(run: Run, paths: list[Path]) -> Iterator[TextPair]:
    """Yields the pairs in `paths`, read with the settings and column names of the run's data."""
    names = run.data_summary["columns"]
    names = {role: names[role] for role in ("text_a", "text_b")}
    stored = run.data_manifest["settings"]
    reading = FileSettings(
        **{name: stored[name] for name in {"encoding", "header", "separator"} & set(stored)}
    )
    for path in paths:
        table = open_table(path, reading, names.values())
        try:
            columns = find_columns(table, reading, labelled=False, preferred=names)
        except UserError:
            raise UserError(
                f"{path}: cannot tell which columns hold the two texts. Name them as in train, or "
                "text_a and text_b."
            ) from None
        negatives = negative_columns(table, columns.positions)
        for row in read_rows(table, columns.texts):
            for candidate in (row.texts[1], *answers_in(table, row, negatives)):
                yield row.texts[0], candidate
