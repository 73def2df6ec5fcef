"""A matcher's outputs for a whole split."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from kmatch import backend
from kmatch.data.batching import pack_rows, recurring_sizes, scoring_rows
from kmatch.data.tokens import Tokens
from kmatch.matchers import Matcher

FEATURES = ("features_a", "features_b")


class Scorer:
    """Follows the matcher's weights as they change, and is traced once.

    It computes only the `outputs` named, which spares BERT most of its last layer.
    """

    def __init__(self, matcher: Matcher, outputs: Sequence[str] = ("logits",)) -> None:
        self.matcher = matcher
        self._outputs = backend.compiled(
            lambda batch: {name: v for name, v in matcher(batch).items() if name in outputs},
            matcher.example_batch(),
        )

    def logits(self, tokens: Tokens) -> np.ndarray:
        """`[pairs, num_outputs]`, in the split's order."""
        return self._collect(tokens, np.arange(len(tokens)), ["logits"])[0]

    def features(self, tokens: Tokens, rows: np.ndarray) -> np.ndarray:
        """`[2, rows, feature_dim]`"""
        return self._collect(tokens, rows, FEATURES)

    def _collect(self, tokens: Tokens, rows: np.ndarray, names: Sequence[str]) -> np.ndarray:
        matcher = self.matcher
        dim = matcher.num_outputs if "logits" in names else matcher.feature_dim
        collected = np.empty((len(names), len(rows), dim), "float32")
        lengths = tokens.token_ids_a.lengths(rows) + tokens.token_ids_b.lengths(rows)
        for places in scoring_rows(lengths):
            batch = pack_rows(tokens, rows[places], matcher.framing, recurring_sizes(np))
            outputs = self._outputs(batch)
            collected[:, places] = [ops.convert_to_numpy(outputs[name]) for name in names]
        return collected
