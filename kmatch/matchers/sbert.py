"""This module implements Sentence-BERT (Reimers and Gurevych 2019)."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kmatch.backbones.backbone import Backbone
from kmatch.backbones.sentence_config import SentenceConfig
from kmatch.data.packing import Batch
from kmatch.data.pairs import LabelSchema
from kmatch.layers import ModuleChain
from kmatch.layers.config import config_from_constructor
from kmatch.layers.layout import Tensor
from kmatch.layers.masked import unit_length
from kmatch.matchers.bi_encoder import BiEncoder
from kmatch.matchers.transformer_matcher import POOLS, TransformerMatcher, backbone_of
from kmatch.settings.matchers import SBERTSettings
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Regression, task_for
from kmatch.tokenization.vocabulary import Vocabulary

# These compare two `[pairs, dim]` embeddings as sentence-transformers' functions do.
_SIMILARITIES = {
    "cosine": lambda u, v: ops.sum(unit_length(u) * unit_length(v), axis=1),
    "dot": lambda u, v: ops.sum(u * v, axis=1),
    "euclidean": lambda u, v: -ops.sqrt(ops.sum(ops.square(u - v), axis=1) + 1e-12),
    "manhattan": lambda u, v: -ops.sum(ops.abs(u - v), axis=1),
}
_GAIN = 5.0  # This value was chosen on the dev sets of SICK, SNLI and Quora.


@keras.saving.register_keras_serializable("kmatch")
@config_from_constructor
class SBERT(TransformerMatcher, BiEncoder):
    """A bi-encoder: one transformer embeds each text alone, and a linear head compares the two.

    Args:
        *args: The arguments of `TransformerMatcher`.
        pooling: How token states become an embedding: by their `"mean"`, by their `"max"`, or as
            the first token's state (`"cls"`).
        modules: The modules of a `ModuleChain` that follows the pooling.
        normalize: Whether to then scale embeddings to length 1.
        truncate_dim: How many of an embedding's values to keep at the end. By default, all.
        head: What the head reads: the `"cosine"` of the embeddings u and v, another similarity
            (`"dot"`, `"euclidean"` or `"manhattan"`), or the `"concat"` of u, v and |u - v|.
        gain: A factor on the inputs of the concat head, which makes it learn that much faster.
        **kwargs: The keyword arguments of `TransformerMatcher`.

    `Matcher` describes the inputs and the outputs.

    Example:
        >>> ids, mask = keras.ops.array([[4, 7, 9]]), keras.ops.ones((1, 3), "bool")
        >>> pair = dict(token_ids_a=ids, padding_mask_a=mask, token_ids_b=ids, padding_mask_b=mask)
        >>> sizes = dict(vocabulary_size=10, max_positions=16, num_segments=2, num_layers=1)
        >>> encoder = dict(sizes, num_heads=2, hidden_dim=8, intermediate_dim=16)
        >>> outputs = SBERT(encoder, prefix=[1], suffix=[2])(pair)
        >>> tuple(outputs["logits"].shape), tuple(outputs["features_a"].shape)
        ((1, 1), (1, 8))
    """

    joins_pairs = False

    def __init__(
        self,
        *args: Any,
        pooling: str = "mean",
        normalize: bool = False,
        head: str = "cosine",
        gain: float = 1.0,
        modules: Sequence[dict[str, Any]] = (),
        truncate_dim: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if pooling not in ("cls", *POOLS) or head not in ("concat", *_SIMILARITIES):
            raise ValueError(
                "`pooling` must be mean, max or cls, and `head` a similarity or concat. "
                f"Received: pooling={pooling!r}, head={head!r}"
            )
        self.pooling, self.normalize, self.head, self.gain = pooling, normalize, head, gain
        self.chain, self.truncate_dim = ModuleChain(modules, name="modules"), truncate_dim
        self.logits = keras.layers.Dense(self.num_outputs, dtype="float32", name="head")

    def build(self, input_shape: Any = None) -> None:
        width = self.build_encoder_and(self.chain)
        self.feature_dim = min(width, self.truncate_dim or width)
        self.logits.build((None, 3 * self.feature_dim if self.head == "concat" else 1))

    def embed(self, batch: Batch, training: bool = False) -> list[Tensor]:
        states, firsts = self.encoder(batch, training=training)
        return list(map(self.read_out, self.pooled(states, firsts, batch, self.pooling)))

    def read_out(self, pooled: Tensor) -> Tensor:
        vectors = self.chain(pooled)
        return (unit_length(vectors) if self.normalize else vectors)[:, : self.truncate_dim]

    def compare(self, u: Tensor, v: Tensor) -> Tensor:
        return self.apply_head(self._head, u, v)

    def _head(self, u: Tensor, v: Tensor) -> Tensor:
        if self.head in _SIMILARITIES:
            features = _SIMILARITIES[self.head](u, v)[:, None]
        else:
            features = ops.concatenate([u, v, ops.abs(u - v)], axis=1) * self._scale(u.shape[-1])
        return self.logits(features)

    def _scale(self, dim: int) -> float:
        # The values in a unit vector are too small for a head to learn at fine-tuning's rate.
        return self.gain * (dim**0.5 if self.normalize else 1.0)

    def linear_head(self) -> dict[str, np.ndarray]:
        kernel, bias = self.logits.get_weights()
        if self.head == "concat":
            of_u, of_v, of_gap = np.split(kernel * self._scale(self.feature_dim), 3)
            sides = [(of_u + of_v) / 2] * 2 if self.symmetric else [of_u, of_v]
            kernel = np.concatenate([*sides, of_gap])
        return {"kernel": kernel, "bias": bias}

    def set_linear_head(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        """Undoes `linear_head`."""
        scale = self._scale(self.feature_dim) if self.head == "concat" else 1.0
        self.logits.set_weights([kernel / scale, bias])

    @classmethod
    def from_settings(
        cls, settings: SBERTSettings, run: Run, schema: LabelSchema, **kwargs: Any
    ) -> Self:
        backbone, vocabulary = backbone_of(run, settings), Vocabulary.load(run.tokens)
        settings = dataclasses.replace(settings, head=settings.head or _default_head(schema))
        matcher = cls.from_backbone(backbone, vocabulary, settings, **kwargs)
        matcher.start_head(schema)
        if matcher.head not in ("cosine", "concat"):
            matcher._rescale_similarity(run)
        return matcher

    def _rescale_similarity(self, run: Run) -> None:
        """Rescales the head so that, on a sample of train, it reads values from 0 to 1.

        A new head expects a cosine's range, and dot products can be in the hundreds.
        """
        slopes, offsets = self.logits.get_weights()
        self.logits.set_weights([np.ones_like(slopes), np.zeros_like(offsets)])
        _, similarities = self.sample_logits(run)
        slopes = slopes / (np.ptp(similarities) or 1)
        self.logits.set_weights([slopes, offsets - slopes[0] * similarities.min()])

    @classmethod
    def from_backbone(
        cls,
        backbone: Backbone,
        vocabulary: Vocabulary,
        settings: SBERTSettings,
        **kwargs: Any,
    ) -> Self:
        """Returns a built matcher that embeds texts as the backbone's own library does.

        Its head, which `settings` must name, has random weights.
        """
        head, sentence = settings.head, backbone.sentence
        if sentence.scorer:  # Those modules are a cross-encoder's head.
            sentence = SentenceConfig()
        if head == "cosine":
            head = sentence.comparison(backbone.encoder["hidden_dim"])
        kwargs |= {
            "pooling": settings.pooling or sentence.pooling,
            "modules": [module.arguments for module in sentence.modules],
            "normalize": sentence.normalize,
            "truncate_dim": sentence.truncate_dim,
            "head": head,
            "gain": _GAIN,
        }
        weights = backbone.read_weights(with_modules=bool(sentence.modules))
        return cls.pretrained(backbone, weights, settings, vocabulary, **kwargs)

    @classmethod
    def head_arguments(
        cls, settings: SBERTSettings, stored: dict[str, Any], schema: LabelSchema, same_labels: bool
    ) -> dict[str, Any]:
        return {"head": settings.head or (stored["head"] if same_labels else _default_head(schema))}

    def start_head(self, schema: LabelSchema) -> None:
        if self.head in _SIMILARITIES:
            slopes, offsets = _cosine_map(schema)
            self.logits.set_weights([slopes[None], offsets])
        elif self.num_outputs == 1:
            # From a random start, a few hundred pairs leave this head at chance. So it starts by
            # imitating the cosine, which is about 1.25 minus the mean of the scaled |u - v|.
            [slope], [offset] = _cosine_map(schema)
            kernel = np.repeat([0, 0, -slope / self.gain / self.feature_dim], self.feature_dim)
            self.logits.set_weights([kernel[:, None], np.array([1.25 * slope + offset])])
        else:
            # Fine-tuning is too short to undo a random start.
            self.logits.set_weights(list(map(np.zeros_like, self.logits.get_weights())))


def _default_head(schema: LabelSchema) -> str:
    return "concat" if isinstance(task_for(schema), Classification) else "cosine"


def _cosine_map(schema: LabelSchema) -> tuple[np.ndarray, np.ndarray]:
    """Returns the initial slope and offset of each logit, as a linear function of the cosine.

    They cannot start at random, since they barely move at the learning rate of fine-tuning.
    """
    task = task_for(schema)
    if isinstance(task, Regression):
        return np.ones(1), np.zeros(1)  # Sentence-BERT regresses on the cosine itself.
    if task.has_match_logit:
        return np.array([10.0]), np.array([-5.0])
    # Each class wins around a cosine of its own, and the positive class around the highest.
    order = np.argsort([label == schema.positive_label for label in schema.labels], kind="stable")
    centres = np.linspace(0, 1, len(order))[np.argsort(order)]
    return 20 * centres, -10 * centres**2
