"""Keras layers. Each works on the flat batch layout and on padded input with a mask."""

from kmatch.layers.alignment import Alignment
from kmatch.layers.dense import NormalizedDense
from kmatch.layers.dropout import PooledDropout
from kmatch.layers.encoders import ConvEncoder
from kmatch.layers.fusion import Fusion
from kmatch.layers.heads import PairHead

__all__ = ["Alignment", "ConvEncoder", "Fusion", "NormalizedDense", "PairHead", "PooledDropout"]
