"""Chooses the pairs that are most worth labelling, and writes them as a sheet that train reads."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.linkage.results import ScoredPairs
from kmatch.settings.stages import RecordSettings
from kmatch.tables import writing
from kmatch.tables.in_memory import Records
from kmatch.tables.table import UNNAMED


def checked_sheet(settings: RecordSettings, inputs: Iterable[Path]) -> Path | None:
    """Returns the path of `label_file`. A file that is there may hold labels, so it is refused."""
    if settings.label_file is None:
        return None
    path = writing.checked_output(settings.label_file, "label_file", inputs)
    if path.exists():
        raise UserError(f"`label_file={path}` exists, and may hold labels. Pass another name.")
    return path


def worth_labelling(scored: ScoredPairs, count: int, seed: int) -> np.ndarray:
    """Returns the indices of up to `count` pairs, about half of them matches, in random order.

    A shortlist is nearly all easy non-matches, which teach little. So each half favours the pairs
    nearest to the other: the weakest matches, and the strongest of the rest.
    """
    random, chosen = np.random.default_rng(seed), np.empty(0, np.int64)
    matches = np.flatnonzero(scored.is_match)
    matches = matches[np.argsort(scored.scores[matches], kind="stable")]
    others = np.flatnonzero(~scored.is_match)
    others = others[np.argsort(-scored.scores[others], kind="stable")]
    reach = max(len(matches), count)
    wanted = min(len(matches), max(count // 2, count - len(others)))
    for group, size, spread in ((matches, wanted, reach / 2), (others, count - wanted, 2 * reach)):
        # Adding Gumbel noise and keeping the best draws a sample whose odds fall with the rank.
        keys = np.arange(len(group)) / spread - random.gumbel(size=len(group))
        chosen = np.append(chosen, group[np.argsort(keys)[:size]])
    return random.permutation(chosen)


def write_sheet(
    path: Path, scored: ScoredPairs, a: Records, b: Records, settings: RecordSettings
) -> str:
    """Writes the pairs with an empty label column, and returns a line to print."""
    chosen = scored.rows[worth_labelling(scored, settings.label_count, settings.seed)].tolist()
    sizes = len(a.names), len(b.names)
    stems = [a.names, a.names] if sizes[0] == sizes[1] else [a.names, b.names]
    if max(sizes) == 1:
        stems = [["text"], ["text"]]
    names = [
        f"{name.replace(UNNAMED, 'field_')}_{side}"
        for side, own in zip("ab", stems, strict=True)
        for name in own
    ]
    names = writing.distinct_names(names, ["label"])
    rows = (
        [*records.cells_of(a.texts[x], sizes[0]), *records.cells_of(b.texts[y], sizes[1]), None]
        for x, y in chosen
    )
    writing.write_table(path, names, rows, lambda: [str] * len(names))
    return (
        f"{len(chosen):,} pairs to label are in {path}. Put 1 or 0 under 'label', and train on it."
    )
