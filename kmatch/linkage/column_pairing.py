"""Lines up the columns of two tables that are to be linked."""

import logging

from kmatch.formats import records
from kmatch.formats.cells import as_name
from kmatch.settings.search import LinkingSettings
from kmatch.tables.in_memory import Records

log = logging.getLogger(__name__)


def paired_up(
    a: Records, b: Records, settings: LinkingSettings, as_trained: bool
) -> tuple[Records, Records]:
    """Returns both tables with corresponding columns in the same places.

    Flags and a trained model pair them in order. Otherwise columns of one name are paired, and each
    table's other columns are joined into one.
    """
    has_flags = settings.text_column and settings.candidate_column
    if as_trained or len(a.names) == len(b.names) == 1:
        return a, b
    if has_flags and len(a.names) == len(b.names):
        return a, b
    keys_a, keys_b = ([as_name(name) for name in side.names] for side in (a, b))
    shared = [key for key in dict.fromkeys(keys_a) if key in keys_b]
    groups = [[[keys.index(key)] for key in shared] for keys in (keys_a, keys_b)]
    rests = [
        [at for at in range(len(k)) if [at] not in own]
        for k, own in zip((keys_a, keys_b), groups, strict=True)
    ]
    if any(rests):
        groups = [[*own, rest] for own, rest in zip(groups, rests, strict=True)]
    if all(rests):
        joined = (
            ", ".join(side.names[at] for at in rest)
            for side, rest in zip((a, b), rests, strict=True)
        )
        log.info(
            "These columns have no namesake, so they are compared as one: %s with %s.", *joined
        )
    return _regrouped(a, groups[0]), _regrouped(b, groups[1])


def _regrouped(table: Records, groups: list[list[int]]) -> Records:
    def regroup(cells: list[str], between: str) -> list[str]:
        return [between.join(filter(None, (cells[at] for at in group))) for group in groups]

    rows = (regroup(records.cells_of(text, len(table.names)), " ") for text in table.texts)
    return Records(
        [name or "other" for name in regroup(table.names, "_")], list(map(records.joined, rows))
    )
