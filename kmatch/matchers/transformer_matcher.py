"""What SBERT and BERT have in common: a pretrained encoder and its special tokens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from kmatch.backbones.backbone import Backbone
from kmatch.backbones.weights import Weights
from kmatch.data.packing import Framing
from kmatch.errors import UserError
from kmatch.layers import TransformerEncoder
from kmatch.matchers.matcher import Matcher
from kmatch.settings.matchers import TransformerSettings
from kmatch.tokenization.vocabulary import Vocabulary


class TransformerMatcher(Matcher):
    """`encoder` holds the arguments of `TransformerEncoder`. For the special ids, see `Framing`."""

    joins_pairs: bool

    def __init__(
        self,
        encoder: dict[str, Any],
        prefix: Sequence[int],
        suffix: Sequence[int],
        separator: Sequence[int] = (),
        max_length: int | None = None,
        num_outputs: int = 1,
        **kwargs: Any,
    ) -> None:
        framing: dict[str, Any] = {
            "max_length": max_length or encoder["max_positions"],
            "prefix": tuple(prefix),
            "suffix": tuple(suffix),
            "separator": tuple(separator),
        }
        super().__init__(num_outputs, Framing(**framing, joined=self.joins_pairs), **kwargs)
        self.arguments |= {"encoder": dict(encoder), **framing}
        self.encoder = TransformerEncoder(**encoder, dtype=self.dtype_policy, name="encoder")

    @classmethod
    def pretrained(
        cls,
        backbone: Backbone,
        weights: Weights,
        settings: TransformerSettings,
        tokens: Path,
        **kwargs: Any,
    ) -> Self:
        """A built matcher. Whatever `weights` lacks keeps its random start."""
        vocabulary = Vocabulary.load(tokens)
        encoder = {**backbone.encoder, "train_embeddings": bool(settings.train_embeddings)}
        if settings.dropout is not None:
            encoder |= {"dropout": settings.dropout, "attention_dropout": settings.dropout}
        if vocabulary.kind in ("sentencepiece", "bpe") and encoder["num_segments"]:
            # These tokenizers mark no second text, so a BERT behind one has seen one segment.
            segments = weights["encoder/segments/embeddings"]
            weights = weights | {"encoder/segments/embeddings": segments[[0] * len(segments)]}
        special_ids = (vocabulary.prefix, vocabulary.suffix, vocabulary.separator)
        matcher = cls(
            encoder, *special_ids, settings.max_length, symmetric=settings.symmetric, **kwargs
        )
        matcher.build(None)
        for name, variable in matcher.named_weights().items():
            if name.startswith("encoder/") or name in weights:
                if weights[name].shape != variable.shape:
                    raise UserError(
                        f"`backbone={settings.backbone}`: its config.json and its weights differ "
                        f"in the shape of {name}."
                    )
                variable.assign(weights[name])
        return matcher
