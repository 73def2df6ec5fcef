"""Plans the race by work rather than by the clock, so that a seed gives one result anywhere.

A unit of work is what it takes to score one token with the six-layer MiniLM. Two cores of a recent
processor do about 12,000 units a second.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from kmatch.data.folds import FOLDS
from kmatch.training.cross_fitting import checkpoints_in


class Effort(NamedTuple):
    """The limits of a race."""

    work: float
    fine_tunes: int  # The most networks to fine-tune.
    sample_pairs: int  # Larger files race on a sample, of at most this many pairs and bytes.
    sample_bytes: float


LIMITS = {
    "quick": Effort(0.7e6, 0, 2500, 0.4e6),
    "normal": Effort(4.5e6, 2, 2500, 1e6),
    "thorough": Effort(18e6, 5, 5000, 2e6),
}

_MINILM_LAYERS, _MINILM_LAYER_WEIGHTS = 6, 4 * 384**2 + 2 * 384 * 1536
# These costs are those of MiniLM, and were measured on a CPU.
_LOADING, _TRACING = 6e4, 2.5e5
_UPDATE = 1500  # An optimizer's step, whatever the batch.
_TRAINING = 2.8  # Training on a pair costs this many times as much as scoring it.

_WANTED_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 200, 2, 4
_SMALL_TRAIN = 1000
_EVALUATIONS = 4


class Schedule(NamedTuple):
    epochs: int
    folds: int


@dataclasses.dataclass(frozen=True)
class Workload:
    """What one network costs on some number of pairs."""

    depth: float  # Its layers, as a multiple of MiniLM's.
    size: float  # The weights of those layers, likewise.
    tokens_per_pair: float
    pairs: int

    @classmethod
    def of(cls, encoder: Mapping[str, Any], tokens_per_pair: float, pairs: int) -> Self:
        """`encoder` has the arguments of the network's `TransformerEncoder`."""
        width, depth = encoder["hidden_dim"], encoder["num_layers"] / _MINILM_LAYERS
        products = 3 if encoder.get("gated") else 2
        per_layer = 4 * width**2 + products * width * encoder["intermediate_dim"]
        return cls(depth, depth * per_layer / _MINILM_LAYER_WEIGHTS, tokens_per_pair, pairs)

    @property
    def per_pair(self) -> float:
        return self.size * self.tokens_per_pair

    @property
    def batch_size(self) -> int:
        return 16 if self.pairs < _SMALL_TRAIN else 32

    @property
    def as_it_comes(self) -> float:
        """The work of loading the network and scoring every pair."""
        return _LOADING * self.size + self.per_pair * self.pairs

    def training(self, epochs: float) -> float:
        return _TRACING * self.depth + epochs * self._steps * self._per_step

    def cross_validation(self, schedule: Schedule) -> float:
        scoring = checkpoints_in(schedule.epochs) * self.per_pair * self.pairs
        return self.training(schedule.epochs * (schedule.folds - 1)) + scoring

    def schedules(self) -> list[Schedule]:
        """Returns the ways to cross-validate a fine-tune, from the best to the cheapest."""
        full = [Schedule(n, FOLDS) for n in range(self._wanted_epochs, _FEWEST_EPOCHS - 1, -1)]
        # Half of the pairs, or one epoch, is too little training only when the pairs are few.
        return full + ([Schedule(2, 2), Schedule(1, 2)] if self.pairs >= _SMALL_TRAIN else [])

    def flags_within(self, work: float) -> dict[str, int]:
        """Returns the flags of one fine-tune on a large file, cut short to fit `work`."""
        steps, planned = math.floor(work / self._per_step), self._wanted_epochs * self._steps
        flags = {"batch_size": self.batch_size, "epochs": self._wanted_epochs}
        flags["eval_steps"] = math.ceil(min(planned, steps) / _EVALUATIONS)
        return flags | ({"max_steps": steps} if steps < planned else {})

    @property
    def _steps(self) -> int:
        return math.ceil(self.pairs / self.batch_size)

    @property
    def _per_step(self) -> float:
        return _UPDATE * self.size + _TRAINING * self.per_pair * self.batch_size

    @property
    def _wanted_epochs(self) -> int:
        return min(max(round(_WANTED_STEPS / self._steps), _FEWEST_EPOCHS), _MOST_EPOCHS)
