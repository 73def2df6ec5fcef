"""Splits dev off train by a hash of the text, so that added rows leave old ones in place."""

import numpy as np

from kmatch.data.numbering import connected_components, number_by_first_row
from kmatch.errors import UserError

ENOUGH_DEV_PAIRS = 50
FEWEST_QUERIES = 10
_ODD = np.uint64(0x9E3779B97F4A7C15)


def pair_hashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Combines two arrays of hashes into one, which is the same if they are swapped."""
    return np.minimum(first, second) * _ODD + np.maximum(first, second)


def choose_dev(
    hashes: np.ndarray, classes: np.ndarray | None, fraction: float, *, grouped: bool
) -> np.ndarray:
    """Marks the rows that become dev.

    `hashes` is `[3, rows]`, for text_a, text_b and the group. Train keeps each of `classes`.
    Unless `grouped`, the rows of a query may be parted when there is no other way.
    """
    keys = _keys_of_linked_rows(hashes)
    sizes = np.unique(keys, return_counts=True)[1]
    if not grouped and (len(sizes) < FEWEST_QUERIES or sizes.max() > len(keys) / 2):
        keys = pair_hashes(hashes[0], hashes[1])
    places = keys / 2.0**64  # Evenly spread from 0 to 1, and the same for rows that stay together.

    kinds = np.zeros(len(keys), np.int16) if classes is None else classes.astype(np.int16)
    last_places = np.zeros(kinds.max() + 1)
    np.maximum.at(last_places, kinds, places)
    is_free = ~np.isin(places, last_places)  # The last rows of each class stay in train.
    if not is_free.any():
        raise UserError(
            f"These {len(keys):,} pairs are too few, or share too few queries, to split a dev "
            "set off. Add pairs, or pass `dev_file`."
        )
    cut, extra_place = _small_file_needs(places[is_free], kinds[is_free], fraction)
    return is_free & ((places < fraction) | (places <= cut) | (places == extra_place))


def _small_file_needs(
    places: np.ndarray, kinds: np.ndarray, fraction: float
) -> tuple[float, float]:
    """Returns the lowest cut that gives dev enough pairs, and the first place of a second class.

    In all but small files, both are below `fraction` and change nothing.
    """
    order = np.argsort(places)
    enough = int(np.clip(len(order) * fraction / 2, 2, ENOUGH_DEV_PAIRS))
    second_class = np.argmax(kinds[order] != kinds[order[0]])
    return places[order[:enough][-1]], places[order[second_class]]


def _keys_of_linked_rows(hashes: np.ndarray) -> np.ndarray:
    """Gives one key to rows that a query, a group or a pair links, however indirectly.

    The key is the hash of the earliest query, which rows added at the end cannot change.
    """
    text_a, text_b, groups = hashes
    queries, first_rows = number_by_first_row(text_a)
    links = np.hstack([_links(pair_hashes(text_a, text_b), queries), _links(groups, queries)])
    components = connected_components(links, len(first_rows))
    _, earliest_queries = np.unique(components, return_index=True)
    return text_a[first_rows[earliest_queries]][components][queries]


def _links(keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Returns the pairs of different queries whose rows share a key, `[2, links]`."""
    order = np.argsort(keys)
    keys, queries = keys[order], queries[order]
    linked = (keys[1:] == keys[:-1]) & (queries[1:] != queries[:-1])
    return np.stack([queries[:-1][linked], queries[1:][linked]])
