"""Keras layers. Each works on the flat batch layout and on padded input with a mask."""

from kmatch.layers.alignment import Alignment
from kmatch.layers.dense import NormalizedDense
from kmatch.layers.dropout import PooledDropout
from kmatch.layers.encoders import ConvEncoder
from kmatch.layers.feed_forward import FeedForward
from kmatch.layers.fusion import Fusion
from kmatch.layers.heads import PairHead
from kmatch.layers.pooling import KMaxPooling
from kmatch.layers.spatial_gru import SpatialGRU
from kmatch.layers.transformer import TransformerEncoder

__all__ = [
    "Alignment",
    "ConvEncoder",
    "FeedForward",
    "Fusion",
    "KMaxPooling",
    "NormalizedDense",
    "PairHead",
    "PooledDropout",
    "SpatialGRU",
    "TransformerEncoder",
]
