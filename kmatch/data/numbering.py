"""Numbering distinct keys, and the connected components of a graph."""

import numpy as np


def number_by_first_row(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the distinct keys in order of appearance. Also returns each one's first row."""
    _, first_rows, numbers = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    renumbered = np.empty(len(order), np.int32)
    renumbered[order] = np.arange(len(order))
    return renumbered[numbers], first_rows[order]
