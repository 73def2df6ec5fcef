"""Reading through a memory-mapped file without coming to hold all of it."""

import mmap

import numpy as np


def copy_out(array: np.ndarray, index: slice | np.ndarray) -> np.ndarray:
    """A copy of `array[index]`. The pages that it touched stop counting as the process's memory."""
    part = np.array(array[index])
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap):
        owner.madvise(mmap.MADV_DONTNEED)
    return part
