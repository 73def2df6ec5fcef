"""This module implements RI-Match (Chen et al. 2018)."""

from typing import Any

import keras
from keras import ops

from kmatch.data.packing import Batch
from kmatch.layers import FeedForward, KMaxPooling, PooledDropout, SpatialGRU
from kmatch.layers.config import config_from_constructor
from kmatch.layers.layout import Tensor, grid_masks, to_grids, to_tokens
from kmatch.layers.masked import masked_mean
from kmatch.matchers.aligning_matcher import AligningMatcher
from kmatch.matchers.matcher import Maps, Outputs
from kmatch.settings.matchers import RI_MATCH_SIGNALS, RIMatchSettings


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class RIMatch(AligningMatcher):
    """Compares every token of one text with every token of the other, and reads the resulting grid.

    Each position of the grid holds matching signals, such as the cosine of two word vectors. A
    spatial GRU reads the grid, and an MLP turns its k largest activations into logits.

    Args:
        vocabulary_size: The number of rows in the embedding table.
        embedding_dim: The width of the embedding table.
        num_outputs: The number of logits for each pair.
        max_length: The most tokens that are read of each text.
        train_embeddings: Whether training updates the embedding table.
        signals: Which signals fill the grid: those of single words (`"word"`, or
            `"word_without_cosine"`), those of words in context (`"sentence"`), or both (`"full"`).
        lstm_units: The units in each direction of the Bi-LSTM that puts words in context.
        word_rnn_units: The units of the small RNN whose states are among the word signals.
        gru_units: The units of the spatial GRU.
        k_max: The number of values that pooling keeps of each GRU unit.
        hidden_dim: The width of the MLP's hidden layer.
        dropout: The share of the embeddings' values that are dropped in training.
        **kwargs: `symmetric` (see `Matcher`), and the arguments of `keras.Model`.

    `Matcher` describes the inputs and the outputs.

    Example:
        >>> ids, mask = keras.ops.array([[4, 7, 9]]), keras.ops.ones((1, 3), "bool")
        >>> pair = dict(token_ids_a=ids, padding_mask_a=mask, token_ids_b=ids, padding_mask_b=mask)
        >>> outputs = RIMatch(vocabulary_size=10, embedding_dim=8, lstm_units=4)(pair)
        >>> tuple(outputs["logits"].shape), tuple(outputs["features_a"].shape)
        ((1, 1), (1, 8))
    """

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
        signals = []  # Each is [links, channels], where a link joins a token of a to one of b.
        shown = {}
        if self.word_rnn:
            states = self._run(self.word_rnn, words, batch)
            exact = ops.equal(*_at_links(batch["word_ids"][:, None], batch))
            signals += [exact, *_at_links(to_tokens(states, batch), batch)]
            cosine = self.signals != "word_without_cosine"
            similarities = _similarities(words, batch, cosine)
            signals += similarities
            shown[f"{'cosine' if cosine else 'dot product'} of word vectors"] = similarities[0]
        if self.lstm:
            states = self._run(self.lstm, words, batch)
            similarities = _similarities(ops.cast(to_tokens(states, batch), words.dtype), batch)
            signals += similarities
            shown["cosine of words in context"] = similarities[0]
        links = ops.concatenate([ops.cast(signal, words.dtype) for signal in signals], axis=-1)
        grid = self.spatial_gru(links, grid=batch["cross_grid"])  # [pairs, a, b, units]
        strongest = self.pooling(grid, mask=batch["cross_grid"] >= 0)
        flat = ops.reshape(strongest, (-1, self.pooling.k * self.spatial_gru.units))
        maps = {name: ops.take(signal, batch["cross_grid"]) for name, signal in shown.items()}
        return (self.head_logits(flat), *map(masked_mean, states, masks), flat), maps

    def head_logits(self, head_input: Tensor, training: bool = False) -> Tensor:
        return self.logits(self.hidden(head_input))

    @staticmethod
    def _run(rnn: keras.layers.Layer, words: Tensor, batch: Batch) -> list[Tensor]:
        """Returns the `[pairs, length, units]` states of `rnn` over text a, and over text b."""
        sides = zip(to_grids(words, batch), grid_masks(batch), strict=True)
        return [rnn(grid, mask=mask) for grid, mask in sides]


def _at_links(tokens: Tensor, batch: Batch) -> list[Tensor]:
    """Gathers `[tokens, dim]` into `[links, dim]` twice: for each link's token in a, and in b."""
    return [ops.take(tokens, index, axis=0) for index in batch["cross_tokens"]]


def _similarities(vectors: Tensor, batch: Batch, cosine: bool = True) -> list[Tensor]:
    """Returns the cosine (if wanted), dot product and element-wise product of each link."""
    a, b = _at_links(vectors, batch)
    product = a * b
    dot = ops.sum(ops.cast(product, "float32"), axis=-1, keepdims=True)
    if not cosine:
        return [dot, product]
    squared = ops.sum(ops.square(ops.cast(vectors, "float32")), axis=-1, keepdims=True)
    inverse_a, inverse_b = _at_links(ops.rsqrt(squared + 1e-12), batch)
    return [dot * inverse_a * inverse_b, dot, product]
