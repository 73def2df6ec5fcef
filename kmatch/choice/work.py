"""Plans the race by work rather than by the clock, so that a seed gives one result anywhere.

A unit of work is what it takes to score one token with the six-layer MiniLM.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from kmatch.planning.selection import FOLDS

BUDGETS = {"quick": 1.2e6, "normal": 6.5e6, "thorough": 26e6}
SETUP = 2e5  # Loading a network and tracing its graph cost about this much.

_MINILM_WEIGHTS = 6 * (4 * 384**2 + 2 * 384 * 1536)
_TRAINING = 3.3  # A step of training costs this many times the scoring of its pairs.
_CHECKPOINTS = 4
_WANTED_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 200, 2, 6
_SMALL_TRAIN = 1000
_FIRST_SHARE = 0.6  # One fine-tune takes at most this share of what is left, if it can do with it.


@dataclasses.dataclass(frozen=True)
class Workload:
    """What one network costs on some number of training pairs."""

    per_pair: float  # The work of scoring an average pair.
    pairs: int

    @classmethod
    def of(cls, encoder: Mapping[str, Any], tokens_per_pair: float, pairs: int) -> "Workload":
        """`encoder` has the arguments of the network's `TransformerEncoder`."""
        width = encoder["hidden_dim"]
        per_layer = 4 * width**2 + 2 * width * encoder["intermediate_dim"]
        return cls(tokens_per_pair * encoder["num_layers"] * per_layer / _MINILM_WEIGHTS, pairs)

    @property
    def scoring(self) -> float:
        return self.per_pair * self.pairs

    @property
    def batch_size(self) -> int:
        return 16 if self.pairs < _SMALL_TRAIN else 32

    def fine_tuning(self, epochs: int) -> float:
        """Returns the work of cross-validating a fine-tune, and then training it on all pairs."""
        return 2 * SETUP + self.scoring * (FOLDS * epochs * _TRAINING + _CHECKPOINTS)

    def epochs_within(self, work: float) -> int | None:
        """Returns the epochs to cross-validate with `work` left, or None if that is too little."""
        for epochs in range(self._wanted_epochs, _FEWEST_EPOCHS, -1):
            if self.fine_tuning(epochs) <= _FIRST_SHARE * work:
                return epochs
        return _FEWEST_EPOCHS if self.fine_tuning(_FEWEST_EPOCHS) <= work else None

    def schedule_within(self, work: float) -> dict[str, int]:
        """Returns the flags of one fine-tune on a large file, cut short to fit `work`."""
        steps = math.floor(work / (_TRAINING * self.per_pair * self.batch_size))
        flags = {"batch_size": self.batch_size, "epochs": self._wanted_epochs}
        planned = self._wanted_epochs * math.ceil(self.pairs / self.batch_size)
        flags["eval_steps"] = math.ceil(min(planned, steps) / _CHECKPOINTS)
        return flags | ({"max_steps": steps} if steps < planned else {})

    @property
    def _wanted_epochs(self) -> int:
        epochs = round(_WANTED_STEPS / math.ceil(self.pairs / self.batch_size))
        return min(max(epochs, _FEWEST_EPOCHS), _MOST_EPOCHS)
