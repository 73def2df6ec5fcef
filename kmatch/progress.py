"""Going through many rows a part at a time."""

from collections.abc import Iterator

from tqdm import tqdm


def steps(total: int, size: int, doing: str) -> Iterator[slice]:
    """Slices that cover `total` rows. A terminal shows their progress, if it is slow."""
    hidden = total <= size or None  # To tqdm, None means that only a terminal shows it.
    with tqdm(desc=doing, total=total, unit="", leave=False, disable=hidden, delay=2) as progress:
        for start in range(0, total, size):
            yield slice(start, end := min(start + size, total))
            progress.update(end - start)
