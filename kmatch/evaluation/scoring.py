"""Logits for a whole split."""

import numpy as np
from keras import ops

from kmatch import backend
from kmatch.data.batching import pack_rows, scoring_rows, scoring_sizing
from kmatch.data.tokens import Tokens
from kmatch.matchers import Matcher


class Scorer:
    """Follows the matcher's weights as they change, and is traced once."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher = matcher
        self._logits = backend.compiled(
            lambda batch: matcher(batch)["logits"], matcher.example_batch()
        )

    def logits(self, tokens: Tokens) -> np.ndarray:
        """`[pairs, num_outputs]`, in the split's order."""
        logits = np.empty((len(tokens), self.matcher.num_outputs), "float32")
        for rows in scoring_rows(tokens):
            batch = pack_rows(tokens, rows, self.matcher.framing, scoring_sizing(np))
            logits[rows] = ops.convert_to_numpy(self._logits(batch))
        return logits
