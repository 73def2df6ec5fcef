"""This package holds the Keras layers that the matchers are built from.

They take padded input with a mask. Those that work token by token also take the flat tokens of a
packed batch (see `kmatch.data.packing`), which is the only input that `TransformerEncoder` takes.
"""

from kmatch.layers.alignment import Alignment
from kmatch.layers.dense import NormalizedDense
from kmatch.layers.dropout import PooledDropout
from kmatch.layers.encoders import ConvEncoder
from kmatch.layers.feed_forward import FeedForward
from kmatch.layers.fusion import Fusion
from kmatch.layers.heads import PairHead
from kmatch.layers.pooling import KMaxPooling
from kmatch.layers.signal_blend import SignalBlend
from kmatch.layers.spatial_gru import SpatialGRU
from kmatch.layers.transformer.encoder import TransformerEncoder
from kmatch.layers.transformer.module_chain import ModuleChain

__all__ = [
    "Alignment",
    "ConvEncoder",
    "FeedForward",
    "Fusion",
    "KMaxPooling",
    "ModuleChain",
    "NormalizedDense",
    "PairHead",
    "PooledDropout",
    "SignalBlend",
    "SpatialGRU",
    "TransformerEncoder",
]
