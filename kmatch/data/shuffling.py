"""Decides which rows each step of an epoch takes, given that epoch's seed."""

import dataclasses
import functools
import math

import numpy as np

Seed = tuple[int, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Shuffled:
    """Takes every row once, in batches of equal size, so that no epoch ends on a tiny one."""

    rows: np.ndarray
    batch_size: int

    @property
    def pairs(self) -> int:
        """The number of pairs in an epoch."""
        return len(self.rows)

    @property
    def steps(self) -> int:
        return math.ceil(self.pairs / self.batch_size)

    def rows_of(self, index: int, seed: Seed) -> np.ndarray:
        rows, bounds = _epoch(self, seed)
        return rows[bounds[index] : bounds[index + 1]]

    def epoch(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows in training order, and the offsets of the batches, `[steps + 1]`."""
        bounds = np.arange(self.steps + 1) * self.pairs // self.steps
        return self.rows[random.permutation(self.pairs)], bounds


@dataclasses.dataclass(frozen=True, eq=False)
class InLists(Shuffled):
    """Keeps a query's candidates together, in lists of at most `list_size`.

    A query with more is dealt into several lists, anew in each epoch. Each gets a right answer if
    the query has one, which may then come more than once.
    """

    groups: np.ndarray  # The query of each of `rows`.
    is_right: np.ndarray
    list_size: int

    @property
    def pairs(self) -> int:
        return len(self._lists[0])

    @property
    def steps(self) -> int:
        return len(self._batches)

    def epoch(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        places, sizes = self._lists
        dealt = self.rows[np.lexsort((random.random(len(self.rows)), ~self.is_right, self.groups))]
        # Every epoch has as many steps: a batch keeps its lists' sizes, but not its lists.
        batches = [self._batches[at] for at in random.permutation(self.steps)]
        lists = np.empty(len(sizes), np.int64)
        wanted: np.ndarray = np.concatenate(batches)
        lists[np.argsort(wanted, kind="stable")] = np.lexsort((random.random(len(sizes)), sizes))
        starts = np.cumsum(sizes) - sizes
        chosen = np.repeat(starts[lists], wanted) + _counting_up(wanted)
        return dealt[places[chosen]], np.cumsum([0, *map(sum, batches)])

    @functools.cached_property
    def _lists(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the members of all lists, end to end, and the size of each list.

        A member is an index into the rows as sorted by query, with right answers first.
        """
        _, query, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        right = np.bincount(query, self.is_right).astype(np.int64)
        most = min(self.list_size, self.batch_size)
        # This leaves room for a right answer from another of the query's lists.
        counts = np.where(sizes <= most, 1, -(-sizes // (most - 1)))
        first_lists, first_places = np.cumsum(counts) - counts, np.cumsum(sizes) - sizes

        lists = np.repeat(first_lists, sizes) + _counting_up(sizes) % np.repeat(counts, sizes)
        number, available = _counting_up(counts), np.repeat(right, counts)
        lacking = np.flatnonzero((number >= available) & (available > 0))
        borrowed = np.repeat(first_places, counts)[lacking] + number[lacking] % available[lacking]
        lists = np.concatenate([lists, lacking])
        places = np.concatenate([np.arange(len(self.rows)), borrowed])
        return places[np.argsort(lists, kind="stable")], np.bincount(lists)

    @functools.cached_property
    def _batches(self) -> list[list[int]]:
        """Returns the sizes of the lists in each batch."""
        batches: list[list[int]] = []
        room = 0
        for size in np.random.default_rng(0).permutation(self._lists[1]).tolist():
            if size > room:
                batches.append([])
                room = self.batch_size
            batches[-1].append(size)
            room -= size
        return batches


@dataclasses.dataclass(frozen=True, eq=False)
class WithUnlabelled(Shuffled):
    """Follows each batch of `labelled` with as many unlabelled rows, drawn at random.

    The labels thus come in the same batches as they would alone, however many other rows there are.
    """

    labelled: Shuffled
    unlabelled: np.ndarray

    @property
    def pairs(self) -> int:
        return 2 * self.labelled.pairs

    @property
    def steps(self) -> int:
        return self.labelled.steps

    def rows_of(self, index: int, seed: Seed) -> np.ndarray:
        own = self.labelled.rows_of(index, seed)
        drawn = np.random.default_rng((*seed, index, 1)).choice(self.unlabelled, len(own))
        return np.concatenate([own, drawn])


@functools.lru_cache(maxsize=4)
def _epoch(order: Shuffled, seed: Seed) -> tuple[np.ndarray, np.ndarray]:
    return order.epoch(np.random.default_rng(seed))


def _counting_up(sizes: np.ndarray) -> np.ndarray:
    """Concatenates `range(size)` for each size, so that `[2, 3]` gives `[0, 1, 0, 1, 2]`."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
