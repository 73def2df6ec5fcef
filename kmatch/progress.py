"""Working through many rows a chunk at a time, with bounded memory and a progress bar."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def steps(total: int, size: int, doing: str) -> Iterator[slice]:
    """Yields consecutive slices of at most `size` rows, which together cover `total` rows.

    If the work takes over two seconds, a terminal shows a progress bar labelled `doing`.
    """
    if total <= size:  # Even a hidden bar would slow a call with one pair.
        yield from [slice(0, total)] if total else []
        return
    # To tqdm, None means that only a terminal shows the bar.
    with tqdm(desc=doing, total=total, unit="", leave=False, disable=None, delay=2) as progress:
        for start in range(0, total, size):
            yield slice(start, end := min(start + size, total))
            progress.update(end - start)


def with_progress(
    items: Iterable[T], doing: str, unit: str, total: int | None = None
) -> Iterable[T]:
    """Returns `items`, with a progress bar that a terminal shows once two seconds have passed."""
    return tqdm(items, doing, total, unit=f" {unit}", leave=False, disable=None, delay=2)


def chunks(
    items: Iterable[T], size_of: Callable[[T], int], max_items: int, max_size: int
) -> Iterator[list[T]]:
    """Yields consecutive lists of at most `max_items`, whose sizes add up to under `max_size`.

    An item that is too large by itself comes in a list of its own.
    """
    chunk: list[T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if chunk and (len(chunk) == max_items or total + size >= max_size):
            yield chunk
            chunk, total = [], 0
        chunk.append(item)
        total += size
    if chunk:
        yield chunk
