"""This module holds the Keras layer that blends a matcher's logits with signals of spelling."""

from typing import Any, Self

import keras
from keras import ops

from kmatch.layers.config import config_from_constructor
from kmatch.layers.layout import Tensor
from kmatch.signals import rarities
from kmatch.signals.blend import Blend, count_signals
from kmatch.signals.columns import column_signals
from kmatch.signals.evidence import signals_of
from kmatch.signals.spelling import Spelling


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class SignalBlend(keras.layers.Layer):
    """Mixes any matcher's logits with the signals of spelling and numbers of its pairs.

    A new layer passes the logits through, and weighs all terms alike. Its kernel and bias can be
    trained, or taken from a fitted `Blend` with `of`.

    Args:
        num_outputs: The number of logits for each pair.
        columns: For records, the number of columns that are also compared one by one.

    Call arguments:
        logits: `[pairs, num_outputs]`.
        spelling: The arrays of a `Spelling` of all first texts, followed by all second texts.
        cells: With `columns`, the same of those texts' cells, as `spell_cells` gives it.

    Returns:
        The blended logits, `[pairs, num_outputs]`.

    Example:
        >>> from kmatch.signals.spelling import spell
        >>> spelling = spell(["Acme SR-1200", "acme sr1200"])
        >>> float(SignalBlend()(keras.ops.ones((1, 1)), list(spelling))[0, 0])
        1.0
    """

    def __init__(self, num_outputs: int = 1, columns: int = 0, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.rarities = self.add_weight(rarities.SHAPE, "ones", trainable=False, name="rarities")
        shape = (num_outputs + count_signals(columns), num_outputs)
        self.kernel = self.add_weight(shape, "identity", name="kernel")
        self.bias = self.add_weight((num_outputs,), "zeros", name="bias")
        self.built = True

    @classmethod
    def of(cls, blend: Blend) -> Self:
        """Returns a layer with the weights of `blend`."""
        layer = cls(len(blend.bias), blend.columns)
        for name, array in blend._asdict().items():
            getattr(layer, name).assign(array)
        return layer

    def call(
        self, logits: Tensor, spelling: list[Tensor], cells: list[Tensor] | None = None
    ) -> Tensor:
        blend = Blend(self.rarities, self.kernel, self.bias)
        signals = [signals_of(ops, Spelling(*spelling), blend.rarities)]
        if blend.columns:
            signals.append(
                column_signals(ops, Spelling(*cells or ()), blend.rarities, blend.columns)
            )
        return blend.mix(ops, logits, ops.concatenate(signals, axis=1))
