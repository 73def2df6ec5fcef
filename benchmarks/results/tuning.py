"""Finds which of a regularizer's settings did best on dev, over the datasets that tried them."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from benchmarks.results.digest import METRICS, Cell, baselines_of, seeds_of
from benchmarks.results.findings import values_of

# DDR-Match tunes these. Its other options either suit only some tasks or slow training down.
TUNED = {"regularizer_weight", "critic_clip", "mmd_bandwidth"}
FEWEST_SEEDS = 2
FEWEST_DATASETS = 2  # A config is for any data, so it is not tuned to one benchmark.


@dataclasses.dataclass(frozen=True)
class Trial:
    """One variant of a config."""

    config: str
    settings: dict[str, float]  # These differ from the defaults.
    gains: dict[str, float]  # Each dataset's mean gain on dev, over the seeds that both share.

    @property
    def gain(self) -> float:
        return float(np.mean(list(self.gains.values())))


def trials(cells: Sequence[Cell]) -> list[Trial]:
    gains: dict[tuple, dict[str, float]] = collections.defaultdict(dict)
    for cell in cells:
        if usual := baselines_of(cell, cells).get("usual"):
            changed = dict(cell["settings"].items() - usual["settings"].items())
            ours, theirs = _dev_by_seed(cell), _dev_by_seed(usual)
            differences = [ours[seed] - theirs[seed] for seed in ours.keys() & theirs.keys()]
            if changed.keys() <= TUNED and len(differences) >= FEWEST_SEEDS:
                config = "{matcher}_{regularizer}".format(**cell["settings"])
                gains[config, *sorted(changed.items())][cell["dataset"]] = np.mean(differences)
    return [Trial(key[0], dict(key[1:]), gains[key]) for key in sorted(gains)]


def chosen(tried: Sequence[Trial]) -> dict[str, dict[str, float]]:
    """Returns each config's best settings, which are empty if no variant beat the defaults."""
    ascending = sorted(tried, key=lambda trial: trial.gain)
    gaining = (t for t in ascending if t.gain > 0 and len(t.gains) >= FEWEST_DATASETS)
    return {trial.config: {} for trial in tried} | {t.config: t.settings for t in gaining}


def _dev_by_seed(cell: Cell) -> dict[int, float]:
    values = values_of(cell, "dev", METRICS[cell["dataset"]][0])
    return dict(zip(seeds_of(cell), values, strict=True))
