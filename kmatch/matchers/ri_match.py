"""RI-Match (Chen et al. 2018): matching signals on a grid, a spatial GRU and k-max pooling."""

from typing import Any

import keras
from keras import ops

from kmatch.data.packing import Batch
from kmatch.layers import FeedForward, KMaxPooling, PooledDropout, SpatialGRU
from kmatch.layers.layout import Tensor, grid_masks, to_grids, to_tokens
from kmatch.layers.masked import masked_mean
from kmatch.matchers.aligning_matcher import AligningMatcher
from kmatch.matchers.matcher import Maps, Outputs
from kmatch.settings.matchers import RI_MATCH_SIGNALS, RIMatchSettings


@keras.saving.register_keras_serializable("kmatch")
class RIMatch(AligningMatcher):
    """The arguments after `num_outputs` are described in `RIMatchSettings`."""

    crosses_sides = True

    def __init__(
        self,
        vocabulary_size: int,
        embedding_dim: int,
        num_outputs: int = 1,
        max_length: int = RIMatchSettings.max_length,
        train_embeddings: bool = False,
        signals: str = RIMatchSettings.signals,
        lstm_units: int = RIMatchSettings.lstm_units,
        word_rnn_units: int = RIMatchSettings.word_rnn_units,
        gru_units: int = RIMatchSettings.gru_units,
        k_max: int = RIMatchSettings.k_max,
        hidden_dim: int = RIMatchSettings.hidden_dim,
        dropout: float = RIMatchSettings.dropout,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            vocabulary_size, embedding_dim, num_outputs, max_length, train_embeddings, **kwargs
        )
        if signals not in RI_MATCH_SIGNALS:
            raise ValueError(
                f"`signals` must be one of {RI_MATCH_SIGNALS}. Received: signals={signals!r}"
            )
        self.arguments |= {
            "signals": signals,
            "lstm_units": lstm_units,
            "word_rnn_units": word_rnn_units,
            "gru_units": gru_units,
            "k_max": k_max,
            "hidden_dim": hidden_dim,
            "dropout": dropout,
        }
        self.signals = signals
        self.dropout = PooledDropout(dropout, dtype=self.dtype_policy)
        self.word_rnn = self.lstm = None
        recurrent = {"return_sequences": True, "dtype": "float32"}
        if signals != "sentence":
            self.word_rnn = keras.layers.SimpleRNN(word_rnn_units, name="word_rnn", **recurrent)
        if signals in ("full", "sentence"):
            # A cuDNN op in the graph would keep an export made on a GPU from running on a CPU.
            lstm = keras.layers.LSTM(lstm_units, use_cudnn=False, name="lstm", **recurrent)
            self.lstm = keras.layers.Bidirectional(lstm, dtype="float32", name="bilstm")
        self.spatial_gru = SpatialGRU(gru_units, dtype=self.dtype_policy, name="spatial_gru")
        self.pooling = KMaxPooling(k_max, dtype="float32")
        self.hidden = FeedForward(hidden_dim, num_layers=1, dtype="float32", name="hidden")
        self.logits = keras.layers.Dense(num_outputs, dtype="float32", name="logits")

    def match_and_align(self, batch: Batch, training: bool) -> tuple[Outputs, Maps]:
        words = self.dropout(self.embed_tokens(batch), training=training)  # [tokens, dim]
        masks = grid_masks(batch)
        signals = []  # Each is [cells, channels].
        shown = {}
        if self.word_rnn:
            states = self._run(self.word_rnn, words, batch)
            exact = ops.equal(*_at_cells(batch["word_ids"][:, None], batch))
            signals += [exact, *_at_cells(to_tokens(states, batch), batch)]
            cosine = self.signals != "word_without_cosine"
            similarities = _similarities(words, batch, cosine)
            signals += similarities
            shown[f"{'cosine' if cosine else 'dot product'} of word vectors"] = similarities[0]
        if self.lstm:
            states = self._run(self.lstm, words, batch)
            similarities = _similarities(ops.cast(to_tokens(states, batch), words.dtype), batch)
            signals += similarities
            shown["cosine of words in context"] = similarities[0]
        cells = ops.concatenate([ops.cast(signal, words.dtype) for signal in signals], axis=-1)
        grid = self.spatial_gru(cells, grid=batch["cross_grid"])  # [pairs, a, b, units]
        strongest = self.pooling(grid, mask=batch["cross_grid"] >= 0)
        flat = ops.reshape(strongest, (-1, self.pooling.k * self.spatial_gru.units))
        maps = {name: ops.take(signal, batch["cross_grid"]) for name, signal in shown.items()}
        return (self.logits(self.hidden(flat)), *map(masked_mean, states, masks)), maps

    @staticmethod
    def _run(rnn: keras.layers.Layer, words: Tensor, batch: Batch) -> list[Tensor]:
        sides = zip(to_grids(words, batch), grid_masks(batch), strict=True)
        return [rnn(grid, mask=mask) for grid, mask in sides]


def _at_cells(tokens: Tensor, batch: Batch) -> list[Tensor]:
    """`[tokens, dim]` to each cell's `[cells, dim]` from side a, and from side b."""
    return [ops.take(tokens, index, axis=0) for index in batch["cross_tokens"]]


def _similarities(vectors: Tensor, batch: Batch, cosine: bool = True) -> list[Tensor]:
    a, b = _at_cells(vectors, batch)
    product = a * b
    dot = ops.sum(ops.cast(product, "float32"), axis=-1, keepdims=True)
    if not cosine:
        return [dot, product]
    squared = ops.sum(ops.square(ops.cast(vectors, "float32")), axis=-1, keepdims=True)
    inverse_a, inverse_b = _at_cells(ops.rsqrt(squared + 1e-12), batch)
    return [dot * inverse_a * inverse_b, dot, product]
