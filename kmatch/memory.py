"""Handing the memory of unused models back to the operating system."""

import ctypes
import gc


def release_models() -> None:
    """Collects unused models, which reference cycles keep alive, and hands their memory back."""
    gc.collect()
    # The C library keeps freed blocks for reuse, but the next model's have other sizes.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
