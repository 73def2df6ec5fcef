"""This module holds the base class of all matchers, and of those built on word embeddings."""

import dataclasses
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np
from keras import ops

from kmatch.data.packing import Batch, Framing, Sizing, Texts, pack_pairs
from kmatch.data.pairs import LabelSchema
from kmatch.data.tokens import RANDOM, load_embeddings
from kmatch.layers.layout import Tensor
from kmatch.storage.run import Run

if TYPE_CHECKING:
    from kmatch.matchers.bi_encoder import BiEncoder
    from kmatch.matchers.transformer_matcher import TransformerMatcher

Outputs = tuple[Tensor, ...]
Maps = dict[str, Tensor]


class Matcher(keras.Model):
    """A network that maps pairs of tokenized texts to logits, and to a vector for each text.

    Args:
        num_outputs: The number of logits for each pair.
        framing: How the matcher wants its texts packed: their length and special tokens.
        symmetric: Whether to average the logits over both orders of the two texts.

    Call arguments:
        inputs: A dict of `token_ids_a` and `padding_mask_a`, both `[pairs, length]` and padded on
            the right, and the same for `b`. The optional `word_ids_a` and `word_ids_b` are equal
            where two tokens are the same word. A packed batch (see `kmatch.data.packing`) also
            serves, and wastes no work on padding.
        training: Whether to apply dropout.

    Returns:
        A dict of float32 tensors: `logits`, which is `[pairs, num_outputs]`, and `features_a` and
        `features_b`, which are `[pairs, feature_dim]`. A regularizer reads the last two. There
        is also `head_input`, if the matcher has a `head_logits`.
    """

    def __init__(
        self, num_outputs: int, framing: Framing, symmetric: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_outputs = num_outputs
        self.symmetric = symmetric
        # If the texts are encoded apart, only the head sees their order, so only it runs twice.
        both_orders = symmetric and (framing.joined or framing.crossed)
        self.framing = dataclasses.replace(framing, both_orders=both_orders)

    @classmethod
    def from_settings(cls, settings: Any, run: Run, schema: LabelSchema, **kwargs: Any) -> Self:
        """Returns a built matcher with its initial weights, for a run that has been tokenized."""
        raise NotImplementedError

    @classmethod
    def head_arguments(
        cls, settings: Any, stored: dict[str, Any], schema: LabelSchema, same_labels: bool
    ) -> dict[str, Any]:
        """Returns the constructor arguments that choose the head, when training is to continue.

        `stored` is the earlier run's config. Most matchers have only one kind of head.
        """
        return {}

    def start_head(self, schema: LabelSchema) -> None:
        """Initializes a new output layer for the labels. By default it keeps random weights."""

    def match(self, batch: Batch, training: bool) -> Outputs:
        """Returns the logits, the features of text a and those of text b, for a packed batch.

        A matcher with a `head_logits` also returns what that reads, `[pairs, dim]`.
        """
        raise NotImplementedError

    def head_logits(self, head_input: Tensor, training: bool = False) -> Tensor:
        """Returns the logits from the last of `match`'s outputs.

        The matching loss's gradient on `head_input` sets the scale for a regularizer's gradient.
        """
        raise NotImplementedError

    def as_bi_encoder(self) -> "BiEncoder | None":
        """Returns the matcher itself if it embeds each text alone, and otherwise None."""
        return None

    def as_transformer(self) -> "TransformerMatcher | None":
        """Returns the matcher itself if it reads texts with a transformer, and otherwise None."""
        return None

    def token_table(self) -> np.ndarray:
        """Returns the `[vocabulary, dim]` vectors, which a portable model looks up itself."""
        raise NotImplementedError

    def alignments(self, batch: Batch) -> Maps:
        """Returns named `[pairs, length_a, length_b]` maps of how strongly tokens are linked.

        Values at padding mean nothing. A matcher that aligns no tokens returns no maps.
        """
        return {}

    def call(self, inputs: dict[str, Any], training: bool = False) -> dict[str, Tensor]:
        batch = inputs if "grids" in inputs else self._pack_padded(inputs)
        logits, *vectors = (ops.cast(output, "float32") for output in self.match(batch, training))
        if self.framing.both_orders:
            logits = sum(ops.split(logits, 2)) / 2
            vectors = [ops.split(each, 2)[0] for each in vectors]
        names = ("features_a", "features_b", "head_input")
        return {"logits": logits, **dict(zip(names, vectors, strict=False))}

    def apply_head(self, head: Any, a: Tensor, b: Tensor, **kwargs: Any) -> Tensor:
        """Returns `head(a, b)`, averaged with `head(b, a)` if the matcher is symmetric."""
        logits = head(a, b, **kwargs)
        return (logits + head(b, a, **kwargs)) / 2 if self.symmetric else logits

    def build(self, input_shape: Any = None) -> None:
        # No weight's shape depends on the input's, so any batch builds them all.
        batch = keras.tree.map_structure(ops.convert_to_tensor, self.example_batch())
        self.feature_dim = self.match(batch, training=False)[1].shape[-1]

    def freeze(self) -> None:
        """Precomputes values that speed up scoring. The matcher must not be trained afterwards."""

    def named_weights(self) -> dict[str, keras.Variable]:
        """Returns the weights under the names that checkpoints store them by.

        The names come from the layers' names, so renaming a layer changes the stored format.
        """
        named = {weight.path.removeprefix(f"{self.name}/"): weight for weight in self.weights}
        assert len(named) == len(self.weights), "Each layer needs a name of its own."
        return named

    def get_config(self) -> dict[str, Any]:
        own = {"num_outputs": self.num_outputs, "symmetric": self.symmetric}
        return {**super().get_config(), **own}

    def example_batch(self) -> Batch:
        """Returns a packed batch of one short pair, for building and tracing the matcher."""
        ids = np.zeros((1, 2), "int32")
        text = Texts(ids, ids, np.array([2], "int32"))
        return pack_pairs(np, text, text, self.framing)

    def _pack_padded(self, inputs: dict[str, Any]) -> Batch:
        """Converts padded inputs with masks to a packed batch."""

        def texts(side: str) -> Texts:
            token_ids = ops.cast(inputs[f"token_ids_{side}"], "int32")
            word_ids = ops.cast(inputs.get(f"word_ids_{side}", token_ids), "int32")
            lengths = ops.sum(ops.cast(inputs[f"padding_mask_{side}"], "int32"), axis=1)
            return Texts(token_ids, word_ids, lengths)

        a, b = texts("a"), texts("b")
        # Sizes follow from shapes alone, so that this compiles under XLA.
        (count, width_a), (_, width_b) = ops.shape(a.token_ids), ops.shape(b.token_ids)
        if self.framing.both_orders:
            count, width_a = 2 * count, width_a + width_b
            width_b = width_a
        extra = max(self.framing.specials, 1)  # No size may be 0, even if every text is empty.
        tokens, cells = count * (width_a + width_b + 2 * extra), count * width_a * width_b + 1
        widths = iter([width_a + width_b] if self.framing.joined else [width_a, width_b])
        sizing = Sizing(lambda _: tokens, lambda _: next(widths) + extra, lambda _: cells)
        return pack_pairs(ops, a, b, self.framing, sizing)


class WordMatcher(Matcher):
    """A matcher that looks its tokens up in an embedding table, and learns the rest from scratch.

    To use pretrained vectors, build the matcher and call `token_embedding.embeddings.assign`.
    """

    crosses_sides = False  # Whether a batch must list every pairing of a token of a with one of b.

    def __init__(
        self,
        vocabulary_size: int,
        embedding_dim: int,
        num_outputs: int,
        max_length: int,
        train_embeddings: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_outputs, Framing(max_length, crossed=self.crosses_sides), **kwargs)
        # The table stays float32, as casting all of it would cost more than the rest of a step.
        self.token_embedding = keras.layers.Embedding(
            vocabulary_size,
            embedding_dim,
            keras.initializers.RandomNormal(stddev=6 / embedding_dim**0.5),
            trainable=train_embeddings,
            dtype="float32",
            name="token_embedding",
        )

    @classmethod
    def from_settings(cls, settings: Any, run: Run, schema: LabelSchema, **kwargs: Any) -> Self:
        table = load_embeddings(run.tokens)
        options = dataclasses.asdict(settings)
        is_random = options.pop("embeddings") == RANDOM
        if settings.train_embeddings is None:
            options["train_embeddings"] = is_random
        vocabulary_size, embedding_dim = table.shape
        matcher = cls(vocabulary_size, embedding_dim, **options, **kwargs)
        matcher.build(None)
        matcher.token_embedding.embeddings.assign(table)
        return matcher

    def token_table(self) -> np.ndarray:
        return self.token_embedding.get_weights()[0]

    def embed_tokens(self, batch: Batch) -> Tensor:
        """Returns the `[tokens, embedding_dim]` embeddings, in the compute dtype.

        A portable model looks them up outside its graph, and passes them in as `vectors`.
        """
        if "vectors" in batch:
            return batch["vectors"]
        return ops.cast(self.token_embedding(batch["token_ids"]), self.compute_dtype)
