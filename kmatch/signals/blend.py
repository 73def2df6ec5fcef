"""The blend that a model stores: a linear map from a network's logits and the signals to logits."""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, Self

import numpy as np
import safetensors

from kmatch.data.packing import Array
from kmatch.data.pairs import Pairs
from kmatch.progress import chunks
from kmatch.signals.columns import COLUMN_SIGNALS, column_signals, spell_cells
from kmatch.signals.evidence import SIGNALS, signals_of
from kmatch.signals.spelling import MOST_BYTES, spell

CHARACTERS_PER_BATCH = 1 << 16
_PREFIX = "blend/"


class Blend(NamedTuple):
    """Holds the arrays of a fitted blend, all float32."""

    rarities: Array  # See `count_rarities`.
    kernel: Array  # [num_outputs + signals, num_outputs]: the network's logits come first.
    bias: Array  # [num_outputs]

    @classmethod
    def stored_in(cls, checkpoint: Path) -> Self | None:
        """Returns the blend that a checkpoint holds beside its network, if it has one."""
        with safetensors.safe_open(checkpoint, "numpy") as file:
            if f"{_PREFIX}kernel" not in set(file.keys()):
                return None
            return cls(*(file.get_tensor(_PREFIX + name) for name in cls._fields))

    @property
    def columns(self) -> int:
        """The number of columns by which records are also compared, or 0 for plain texts."""
        inputs, outputs = self.kernel.shape
        return (inputs - outputs - len(SIGNALS)) // len(COLUMN_SIGNALS)

    def named_arrays(self) -> dict[str, np.ndarray]:
        """Returns the arrays under the names that `stored_in` reads."""
        return {_PREFIX + name: array for name, array in self._asdict().items()}

    def mix(self, xp: ModuleType, logits: Array, signals: Array) -> Array:
        """Returns the blended `[pairs, num_outputs]` logits."""
        return xp.matmul(xp.concatenate([logits, signals], axis=1), self.kernel) + self.bias

    def apply(self, logits: np.ndarray, pairs: Pairs) -> np.ndarray:
        """Blends a network's logits for stored pairs with the signals of their texts."""
        return self.mix(np, logits, stored_signals(pairs, self.rarities, self.columns))


def count_signals(columns: int) -> int:
    return len(SIGNALS) + columns * len(COLUMN_SIGNALS)


def stored_signals(pairs: Pairs, rarities: np.ndarray, columns: int = 0) -> np.ndarray:
    """Returns `[pairs, count_signals(columns)]` for stored pairs."""
    rows = np.arange(len(pairs))
    lengths = np.maximum(pairs.texts_a.lengths(rows), pairs.texts_b.lengths(rows))
    return _signals(pairs.texts, lengths, rarities, columns)


def signals_of_texts(a: list[str], b: list[str], rarities: np.ndarray, columns: int) -> np.ndarray:
    """Returns the same for pairs in memory."""
    lengths = np.maximum(list(map(len, a)), list(map(len, b)))
    return _signals(lambda row: (a[row], b[row]), lengths, rarities, columns)


def _signals(
    texts: Callable[[int], tuple[str, str]], lengths: np.ndarray, rarities: np.ndarray, columns: int
) -> np.ndarray:
    """Computes the signals of each row's `texts`, in batches of similar length."""
    sizes = np.minimum(lengths, MOST_BYTES).tolist()
    signals = np.empty((len(lengths), count_signals(columns)), np.float32)
    for batch in chunks(np.argsort(lengths).tolist(), sizes.__getitem__, 256, CHARACTERS_PER_BATCH):
        text_a, text_b = zip(*map(texts, batch), strict=True)
        signals[batch, : len(SIGNALS)] = signals_of(np, spell(text_a + text_b), rarities)
        if columns:
            cells = spell_cells(text_a + text_b, columns)
            signals[batch, len(SIGNALS) :] = column_signals(np, cells, rarities, columns)
    return signals
