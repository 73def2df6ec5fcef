"""Sentence-BERT (Reimers and Gurevych 2019): one shared transformer, each text alone."""

from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kmatch.backbones.backbone import Backbone, read_backbone
from kmatch.backbones.weights import read_weights
from kmatch.data.packing import Batch
from kmatch.data.pairs import LabelSchema
from kmatch.errors import UserError
from kmatch.layers.layout import Tensor, grid_masks, to_grids
from kmatch.layers.masked import masked_max, masked_mean, unit_length
from kmatch.matchers.bi_encoder import BiEncoder
from kmatch.matchers.transformer_matcher import TransformerMatcher
from kmatch.settings.matchers import SBERTSettings

_POOLS = {"mean": masked_mean, "max": masked_max}
_GAIN = 5.0  # Chosen on the dev sets of SICK, SNLI and Quora.


@keras.saving.register_keras_serializable("kmatch")
class SBERT(TransformerMatcher, BiEncoder):
    """`pooling` is mean, max or cls. The head is a linear map of the `cosine`, or of the `concat`
    of u, v and |u - v|. `gain` multiplies the latter, so that its head learns that much faster.
    Other arguments are those of `TransformerMatcher`."""

    joins_pairs = False

    def __init__(
        self,
        *args: Any,
        pooling: str = "mean",
        normalize: bool = False,
        head: str = "cosine",
        gain: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if pooling not in ("cls", *_POOLS) or head not in ("cosine", "concat"):
            raise ValueError(
                "`pooling` must be mean, max or cls, and `head` cosine or concat. "
                f"Received: pooling={pooling!r}, head={head!r}"
            )
        self.arguments |= {"pooling": pooling, "normalize": normalize, "head": head, "gain": gain}
        self.pooling, self.normalize, self.head, self.gain = pooling, normalize, head, gain
        self.logits = keras.layers.Dense(self.num_outputs, dtype="float32", name="head")

    def embed(self, batch: Batch, training: bool = False) -> list[Tensor]:
        """For each grid, float32 `[texts, hidden_dim]`."""
        states, firsts = self.encoder(batch, training=training)
        if self.pooling == "cls":
            vectors = [ops.cast(first, "float32") for first in firsts]
        else:
            grids = to_grids(ops.cast(states, "float32"), batch)
            vectors = list(map(_POOLS[self.pooling], grids, grid_masks(batch)))
        return list(map(unit_length, vectors)) if self.normalize else vectors

    def compare(self, u: Tensor, v: Tensor) -> Tensor:
        """The logits of two `[pairs, hidden_dim]` embeddings."""
        return self.apply_head(self._head, u, v)

    def _head(self, u: Tensor, v: Tensor) -> Tensor:
        if self.head == "cosine":
            features = ops.sum(unit_length(u) * unit_length(v), axis=1, keepdims=True)
        else:
            # The values in a unit vector are too small for a head to learn at fine-tuning's rate.
            scale = self.gain * (u.shape[-1] ** 0.5 if self.normalize else 1.0)
            features = ops.concatenate([u, v, ops.abs(u - v)], axis=1) * scale
        return self.logits(features)

    @classmethod
    def from_settings(
        cls, settings: SBERTSettings, tokens: Path, schema: LabelSchema, **kwargs: Any
    ) -> Self:
        backbone = read_backbone(settings.backbone)
        options: dict[str, Any] = {
            "pooling": settings.pooling or backbone.pooling,
            "normalize": backbone.normalize,
        }
        options |= {"head": settings.head or default_head(schema), "gain": _GAIN}
        _require_reproducible(backbone, options["head"], settings.backbone)
        weights = read_weights(backbone)
        matcher = cls.pretrained(backbone, weights, settings, tokens, **options, **kwargs)
        matcher.start_head(schema)
        return matcher

    def start_head(self, schema: LabelSchema) -> None:
        if self.head == "cosine":
            slopes, offsets = _cosine_map(schema)
            self.logits.set_weights([slopes[None], offsets])
        elif self.num_outputs == 1:
            # From a random start, a few hundred pairs leave this head at chance. For unit vectors
            # the cosine is about 1.25 minus the mean of the scaled |u - v|.
            [slope], [offset] = _cosine_map(schema)
            kernel = np.repeat([0, 0, -slope / self.gain / self.feature_dim], self.feature_dim)
            self.logits.set_weights([kernel[:, None], np.array([1.25 * slope + offset])])
        else:
            # Fine-tuning is too short to undo a random start.
            self.logits.set_weights(list(map(np.zeros_like, self.logits.get_weights())))


def default_head(schema: LabelSchema) -> str:
    return "concat" if schema.task == "classification" else "cosine"


def _require_reproducible(backbone: Backbone, head: str, name: str) -> None:
    """Refuses settings under which sentence-transformers would embed or compare otherwise."""
    if backbone.truncate_dim and backbone.truncate_dim < backbone.encoder["hidden_dim"]:
        problem = f"truncate_dim={backbone.truncate_dim}, and kmatch keeps whole embeddings"
    elif head == "cosine" and not backbone.ranks_by_cosine:
        problem = f"similarity_fn_name={backbone.similarity}, and kmatch compares by the cosine"
    else:
        return
    raise UserError(
        f"`backbone={name}` has {problem}. Choose another model or, to use it so anyway, remove "
        "that setting from config_sentence_transformers.json in a copy of its folder."
    )


def _cosine_map(schema: LabelSchema) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and offsets to start from: at fine-tuning's rate they move too little to be random."""
    if schema.task == "regression":
        return np.ones(1), np.zeros(1)  # Sentence-BERT's own objective.
    if schema.task == "ranking" or len(schema.labels) == 2:
        return np.array([10.0]), np.array([-5.0])
    # Each class wins around a cosine of its own, the positive class around the highest.
    order = np.argsort([label == schema.positive_label for label in schema.labels], kind="stable")
    centres = np.linspace(0, 1, len(order))[np.argsort(order)]
    return 20 * centres, -10 * centres**2
