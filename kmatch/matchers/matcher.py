"""What every matcher has in common."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np
from keras import ops

from kmatch.data.packing import Batch, Framing, Sizing, Texts, pack_pairs
from kmatch.data.pairs import LabelSchema
from kmatch.data.tokens import RANDOM, load_embeddings
from kmatch.layers.layout import Tensor

if TYPE_CHECKING:
    from kmatch.matchers.bi_encoder import BiEncoder

Outputs = tuple[Tensor, Tensor, Tensor]
Maps = dict[str, Tensor]


class Matcher(keras.Model):
    """Maps pairs of texts to float32 `logits`, and a vector a side: `features_a`, `features_b`.

    The input is a packed batch (see `kmatch.data.packing`), or a dict of `token_ids_a` and
    `padding_mask_a`, `[batch, length]` and padded on the right, and the same for `b`. In that
    form, the optional `word_ids_a` and `word_ids_b` say which tokens are the same word.

    A `symmetric` matcher averages its logits over both orders of the texts.
    """

    def __init__(
        self, num_outputs: int, framing: Framing, symmetric: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_outputs = num_outputs
        self.symmetric = symmetric
        # Where the texts stay apart, only the head knows their order, and only it runs twice.
        both_orders = symmetric and (framing.joined or framing.crossed)
        self.framing = dataclasses.replace(framing, both_orders=both_orders)
        # Subclasses add theirs.
        self.arguments: dict[str, Any] = {"num_outputs": num_outputs, "symmetric": symmetric}

    @classmethod
    def from_settings(cls, settings: Any, tokens: Path, schema: LabelSchema, **kwargs: Any) -> Self:
        """A built matcher to start training from, given a run's tokens folder."""
        raise NotImplementedError

    def match(self, batch: Batch, training: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the logits and the two sides' features."""
        raise NotImplementedError

    @property
    def bi_encoder(self) -> "BiEncoder | None":
        """The matcher itself if it embeds each text alone, and otherwise None."""
        return None

    def alignments(self, batch: Batch) -> Maps:
        """Returns named `[pairs, length_a, length_b]` maps of how strongly tokens are linked.

        Values at padding mean nothing. A matcher that aligns no tokens returns no maps.
        """
        return {}

    def call(self, inputs: dict[str, Any], training: bool = False) -> dict[str, Tensor]:
        batch = inputs if "grids" in inputs else self._pack_padded(inputs)
        logits, a, b = (ops.cast(output, "float32") for output in self.match(batch, training))
        if self.framing.both_orders:
            logits = sum(ops.split(logits, 2)) / 2
            a, b = ops.split(a, 2)[0], ops.split(b, 2)[0]
        return {"logits": logits, "features_a": a, "features_b": b}

    def apply_head(self, head: Any, a: Tensor, b: Tensor, **kwargs: Any) -> Tensor:
        """The logits that `head` gives the two sides' features."""
        logits = head(a, b, **kwargs)
        return (logits + head(b, a, **kwargs)) / 2 if self.symmetric else logits

    def build(self, input_shape: Any = None) -> None:
        # No weight's shape depends on the input's, so any batch builds them all.
        batch = keras.tree.map_structure(ops.convert_to_tensor, self.example_batch())
        self.feature_dim = self.match(batch, training=False)[1].shape[-1]

    def freeze(self) -> None:
        """Precomputes what it can, for a matcher that will only score from now on."""

    def named_weights(self) -> dict[str, keras.Variable]:
        """Checkpoints store weights under these names, so renaming a layer changes the format."""
        named = {weight.path.removeprefix(f"{self.name}/"): weight for weight in self.weights}
        assert len(named) == len(self.weights), "Each layer needs a name of its own."
        return named

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self.arguments}

    def example_batch(self) -> Batch:
        ids = np.zeros((1, 2), "int32")
        text = Texts(ids, ids, np.array([2], "int32"))
        return pack_pairs(np, text, text, self.framing)

    def _pack_padded(self, inputs: dict[str, Any]) -> Batch:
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
    """A matcher over an embedding table, which `token_embedding.embeddings.assign` fills."""

    crosses_sides = False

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
        self.arguments |= {
            "vocabulary_size": vocabulary_size,
            "embedding_dim": embedding_dim,
            "max_length": max_length,
            "train_embeddings": train_embeddings,
        }
        # Looked up in float32: casting the whole table on each step would cost more than the step.
        self.token_embedding = keras.layers.Embedding(
            vocabulary_size,
            embedding_dim,
            keras.initializers.RandomNormal(stddev=6 / embedding_dim**0.5),
            trainable=train_embeddings,
            dtype="float32",
            name="token_embedding",
        )

    @classmethod
    def from_settings(cls, settings: Any, tokens: Path, schema: LabelSchema, **kwargs: Any) -> Self:
        table = load_embeddings(tokens)
        options = dataclasses.asdict(settings)
        is_random = options.pop("embeddings") == RANDOM
        if settings.train_embeddings is None:
            options["train_embeddings"] = is_random
        vocabulary_size, embedding_dim = table.shape
        matcher = cls(vocabulary_size, embedding_dim, **options, **kwargs)
        matcher.build(None)
        matcher.token_embedding.embeddings.assign(table)
        return matcher

    def embed_tokens(self, batch: Batch) -> Tensor:
        return ops.cast(self.token_embedding(batch["token_ids"]), self.compute_dtype)
