"""Numbers distinct keys, and the connected components of a graph."""

import numpy as np
import scipy  # SciPy loads a submodule on its first use, so this import is cheap.


def number_by_first_row(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the distinct keys from 0, in order of first appearance.

    Returns:
        The number of each row's key, `int32[rows]`, and the first row of each number. For the keys
        `[7, 3, 7, 5]`, they are `[0, 1, 0, 2]` and `[0, 1, 3]`.
    """
    _, first_rows, numbers = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    renumbered = np.empty(len(order), np.int32)
    renumbered[order] = np.arange(len(order))
    return renumbered[numbers], first_rows[order]


def connected_components(edges: np.ndarray, num_nodes: int) -> np.ndarray:
    """Returns each node's component, `[num_nodes]`, given undirected edges as `[2, edges]`."""
    weights = np.ones(edges.shape[1], bool)
    graph = scipy.sparse.coo_array((weights, tuple(edges)), shape=(num_nodes, num_nodes))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
