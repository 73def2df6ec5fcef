"""This package holds the ways in which a transformer's attention learns where its tokens are.

Each has a file with two classes: a `Positions` layer, which owns any weights, and the `Attention`
that it prepares once for a batch, and that the blocks then share.
"""

from kmatch.layers.transformer.attention.biased import BiasedPositions
from kmatch.layers.transformer.attention.disentangled import DisentangledPositions
from kmatch.layers.transformer.attention.plain import Attention, Positions
from kmatch.layers.transformer.attention.rotary import RotaryPositions

BY_KIND: dict[str, type[Positions]] = {
    "plain": Positions,
    "biased": BiasedPositions,
    "disentangled": DisentangledPositions,
    "rotary": RotaryPositions,
}

__all__ = ["BY_KIND", "Attention", "Positions"]
