"""Clustering linked texts in such a way that a chain of links does not become one cluster."""

import collections

import numpy as np

from kmatch.data.numbering import number_by_first_row
from kmatch.progress import steps


def cluster(count: int, links: np.ndarray) -> np.ndarray:
    """Returns the cluster of each of `count` items, given `[links, 2]` pairs, strongest first.

    The links must be distinct. One joins two clusters only if over half of all the pairs between
    them are links. Clusters are numbered from 0, in the order of their first items.
    """
    cluster_of = list(range(count))
    members: dict[int, list[int]] = {item: [item] for item in np.unique(links).tolist()}
    # `between[a][b]` counts the links between the clusters a and b.
    between: dict[int, collections.Counter[int]] = {item: collections.Counter() for item in members}
    for step in steps(len(links), 1 << 16, "Linking"):
        for a, b in links[step].tolist():
            between[cluster_of[a]][cluster_of[b]] = between[cluster_of[b]][cluster_of[a]] = 1
    for step in steps(len(links), 1 << 16, "Clustering"):
        for a, b in links[step].tolist():
            kept, joining = cluster_of[a], cluster_of[b]
            if 2 * between[kept][joining] <= len(members[kept]) * len(members[joining]):
                continue
            if len(members[kept]) < len(members[joining]):
                kept, joining = joining, kept
            for other, shared in between.pop(joining).items():
                del between[other][joining]
                if other != kept:
                    between[kept][other] = between[other][kept] = between[kept][other] + shared
            for item in members.pop(joining):
                cluster_of[item] = kept
                members[kept].append(item)
    return number_by_first_row(np.array(cluster_of))[0]
