"""This module holds the matcher with no network, for a model that is the signals alone."""

from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kmatch.data.packing import Batch, Framing
from kmatch.data.pairs import LabelSchema
from kmatch.layers.config import config_from_constructor
from kmatch.matchers.matcher import Matcher, Outputs
from kmatch.settings.matchers import LexicalSettings
from kmatch.storage.run import Run


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class Lexical(Matcher):
    """Gives every pair the same logits, so that a blend's signals alone make the score.

    Args:
        num_outputs: The number of logits for each pair.
        **kwargs: `symmetric` (see `Matcher`), and the arguments of `keras.Model`.
    """

    def __init__(self, num_outputs: int = 1, **kwargs: Any) -> None:
        super().__init__(num_outputs, Framing(max_length=1), **kwargs)
        self.logits = keras.layers.Dense(num_outputs, dtype="float32", name="logits")

    def match(self, batch: Batch, training: bool) -> Outputs:
        nothing = ops.zeros((ops.shape(batch["grids"][0])[0], 1), "float32")
        return self.logits(nothing), nothing, nothing

    def token_table(self) -> np.ndarray:
        """With no network to convert, the table is one row: the logits of every pair."""
        return ops.convert_to_numpy(self(self.example_batch())["logits"])

    @classmethod
    def from_settings(
        cls, settings: LexicalSettings, run: Run, schema: LabelSchema, **kwargs: Any
    ) -> Self:
        matcher = cls(symmetric=settings.symmetric, **kwargs)
        matcher.build(None)
        return matcher
