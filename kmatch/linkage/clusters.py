"""Clustering linked texts in such a way that a chain of links does not become one cluster."""

import collections

import numpy as np

from kmatch.data.numbering import number_by_first_row
from kmatch.progress import steps


def cluster(
    count: int, links: np.ndarray, fixed: np.ndarray | None = None, apart: np.ndarray | None = None
) -> np.ndarray:
    """Returns the cluster of each of `count` items, given `[links, 2]` pairs, strongest first.

    The links must be distinct. One joins two clusters only if over half of all the pairs between
    them are links. Clusters are numbered from 0, in the order of their first items.

    `fixed` gives each item of an earlier cluster its number, and other items -1. Those clusters
    keep their numbers and never join each other, and new ones are numbered after them. The
    `[pairs, 2]` in `apart` never share a cluster.
    """
    fixed = np.full(count, -1) if fixed is None else fixed
    old, starts = np.flatnonzero(fixed >= 0), np.arange(count)
    _, firsts, places = np.unique(fixed[old], return_index=True, return_inverse=True)
    starts[old] = old[firsts][places]  # A cluster goes by one of its items.
    cluster_of, is_fixed = starts.tolist(), (fixed >= 0).tolist()
    members: dict[int, list[int]] = collections.defaultdict(list)
    for item in np.flatnonzero(np.isin(starts, starts[links])).tolist():
        members[cluster_of[item]].append(item)
    # `between[a][b]` counts the links between the clusters a and b.
    between: dict[int, collections.Counter[int]] = {item: collections.Counter() for item in members}
    for step in steps(len(links), 1 << 16, "Linking"):
        for a, b in links[step].tolist():
            between[cluster_of[a]][cluster_of[b]] += 1
            between[cluster_of[b]][cluster_of[a]] += 1
    for a, b in starts[apart].tolist() if apart is not None else ():
        if a != b and a in members and b in members:
            between[a][b] = between[b][a] = -(count**2)  # No number of links makes up for it.
    for step in steps(len(links), 1 << 16, "Clustering"):
        for a, b in links[step].tolist():
            kept, joining = cluster_of[a], cluster_of[b]
            if kept == joining or (is_fixed[kept] and is_fixed[joining]):
                continue
            if 2 * between[kept][joining] <= len(members[kept]) * len(members[joining]):
                continue
            if (is_fixed[kept], len(members[kept])) < (is_fixed[joining], len(members[joining])):
                kept, joining = joining, kept
            for other, shared in between.pop(joining).items():
                del between[other][joining]
                if other != kept:
                    between[kept][other] = between[other][kept] = between[kept][other] + shared
            for item in members.pop(joining):
                cluster_of[item] = kept
                members[kept].append(item)
    roots = np.array(cluster_of, np.int64)
    numbers, is_new = fixed[roots], fixed[roots] < 0
    numbers[is_new] = fixed.max(initial=-1) + 1 + number_by_first_row(roots[is_new])[0]
    return numbers
