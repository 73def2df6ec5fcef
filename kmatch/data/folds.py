"""Deals pairs into folds for cross-validation, and keeps related pairs together."""

import numpy as np

from kmatch.data.numbering import connected_components, number_by_first_row
from kmatch.data.pairs import Pairs

_FEWEST_CLUSTERS = 10

FOLDS = 3  # A network is cross-validated in this many, unless `folds` says otherwise.


def clusters_of(pairs: Pairs) -> np.ndarray:
    """Numbers the pairs from 0, so that those which share a group or a first text share a number.

    A pair and its mirror image always do. If there are no groups and the first texts would leave
    too few clusters, or one huge one, they do not count.
    """
    hashes = np.array([(hash(a), hash(frozenset((a, b)))) for a, b in pairs]).T
    queries, mirrored = (number_by_first_row(each)[0] for each in hashes)
    keys = [queries, mirrored, *([pairs.groups] if pairs.groups.any() else [])]
    clusters = _linked(keys)
    sizes = np.bincount(clusters)
    if len(sizes) >= _FEWEST_CLUSTERS and sizes.max() <= len(pairs) / 2:
        return clusters
    return number_by_first_row(pairs.groups)[0] if pairs.groups.any() else mirrored


def assign_folds(pairs: Pairs, clusters: np.ndarray, count: int) -> np.ndarray:
    """Returns each pair's fold. Clusters are dealt in order of their labels, for even folds."""
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    totals = np.bincount(clusters, pairs.labels)
    order = np.lexsort((np.random.default_rng(0).random(len(sizes)), sizes, totals))
    return (np.argsort(order) % count)[clusters]


def _linked(keys: list[np.ndarray]) -> np.ndarray:
    """Numbers the rows, so that any two that a chain of equal keys joins share a number."""
    rows, edges = np.arange(len(keys[0])), []
    for key in keys:
        numbers, first_rows = number_by_first_row(key)
        edges.append(np.stack([rows, first_rows[numbers]]))
    return connected_components(np.hstack(edges), len(rows))
