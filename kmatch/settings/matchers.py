"""This module declares each matcher's settings, and the training defaults that suit it.

A hyperparameter's default and limits are written only here. The matcher's constructor refers to
the default, and its `get_config` is derived from the constructor.
"""

import dataclasses
from typing import Any, ClassVar, Protocol, Self

from kmatch.errors import UserError
from kmatch.settings.options import Options, option

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RI_MATCH_SIGNALS = ("full", "word", "word_without_cosine", "sentence")

_MAX_LENGTH = "The most tokens kept of a text (for bert, of a pair). A backbone brings its own."
_LONGEST_BY_DEFAULT = 512  # A training batch of longer texts would fill most machines' memory.
_HIDDEN_DIM = "The width of the hidden layers."
_SHARPNESS = "Multiplies attention's learned scale at the start. The papers have 1."
_DROPOUT = "The share of values dropped in training. A backbone brings its own."


class BackboneTraits(Protocol):
    """The facts about a pretrained transformer on which some defaults depend."""

    @property
    def encoder(self) -> dict[str, Any]: ...
    @property
    def max_length(self) -> int: ...
    @property
    def head_labels(self) -> tuple[str, ...]: ...
    @property
    def has_prompts(self) -> bool: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class MatcherSettings(Options):
    """The settings that all matchers have, and what planning a run needs to know of a matcher."""

    name: ClassVar[str]
    source_setting: ClassVar[str]  # The setting that names the matcher's pretrained starting point.
    training_defaults: ClassVar[dict[str, Any]] = {}
    has_network: ClassVar[bool] = True

    train_embeddings: bool | None = option(
        None, "Whether the embedding table learns. By default only a random one does."
    )
    symmetric: bool = option(
        False, "Give a pair the same score in either order, as for duplicates."
    )

    @property
    def tokenizing(self) -> dict[str, Any]:
        """The settings that decide how text becomes token ids. Each is None if it is absent."""
        names = ("embeddings", "backbone", "max_length")
        return {name: getattr(self, name, None) for name in names}

    @property
    def has_cosine_head(self) -> bool:
        """Whether the matcher scores a pair by the cosine of two embeddings."""
        return False

    def preferring_cosine_head(self) -> Self:
        """Returns the settings with the cosine head, if there is one and no other was chosen."""
        return self

    def for_backbone(self, backbone: BackboneTraits) -> Self:
        """Returns the settings with the defaults that the backbone brings filled in."""
        return self

    def training_defaults_for(self, backbone: BackboneTraits) -> dict[str, Any]:
        """Returns the training defaults that replace `training_defaults` for this backbone."""
        return {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordMatcherSettings(MatcherSettings):
    """The settings of matchers that start from a table of word embeddings."""

    source_setting = "embeddings"

    embeddings: str = option(MINILM, "A word-vector text file, a hub model, or 'random'.")
    max_length: int = option(128, _MAX_LENGTH, at_least=8, at_most=8192)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RE2Settings(WordMatcherSettings):
    name = "re2"

    hidden_dim: int = option(150, _HIDDEN_DIM, at_least=1)
    blocks: int = option(2, "The number of encode-align-fuse blocks.", at_least=1)
    encoder_layers: int = option(2, "The number of convolutions in each block.", at_least=1)
    kernel_size: int = option(3, "The number of tokens that a convolution spans.", at_least=1)
    alignment: str = option(
        "projected",
        "Whether attention compares projected tokens or the tokens themselves.",
        ("projected", "identity"),
    )
    alignment_sharpness: float = option(8.0, _SHARPNESS, above=0)
    head_features: str = option(
        "full",
        "Which features of the two texts' vectors the head reads.",
        ("simple", "full", "symmetric"),
    )
    dropout: float = option(0.2, _DROPOUT, at_least=0, below=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel_size % 2 == 0:
            raise UserError(f"`kernel_size` must be odd. Received: {self.kernel_size}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DecAttSettings(WordMatcherSettings):
    name = "decatt"

    hidden_dim: int = option(160, _HIDDEN_DIM, at_least=1)
    alignment_sharpness: float = option(5.0, _SHARPNESS, above=0)
    dropout: float = option(0.0, _DROPOUT, at_least=0, below=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RIMatchSettings(WordMatcherSettings):
    name = "ri_match"
    training_defaults: ClassVar = {"epochs": 10}

    signals: str = option("full", "Which matching signals fill the grid.", RI_MATCH_SIGNALS)
    lstm_units: int = option(50, "The Bi-LSTM's units in each direction.", at_least=1)
    word_rnn_units: int = option(1, "The units of each word's small RNN state.", at_least=1)
    gru_units: int = option(10, "The spatial GRU's units.", at_least=1)
    k_max: int = option(10, "The number of values that pooling keeps of each unit.", at_least=1)
    hidden_dim: int = option(64, _HIDDEN_DIM, at_least=1)
    dropout: float = option(0.1, _DROPOUT, at_least=0, below=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransformerSettings(MatcherSettings):
    """The settings of matchers that fine-tune a pretrained transformer."""

    source_setting = "backbone"
    training_defaults: ClassVar = {
        "epochs": 4,
        "batch_size": 32,
        "learning_rate": 5e-5,
        "warmup_fraction": 0.1,
        "weight_decay": 0.01,
        "clip_norm": 1.0,
        "average_fraction": 0.0,
    }

    backbone: str = option(MINILM, "A hub model, a keras-hub preset or a local folder.")
    max_length: int | None = option(None, _MAX_LENGTH, at_least=8, at_most=8192)
    dropout: float | None = option(None, _DROPOUT, at_least=0, below=1)

    def for_backbone(self, backbone: BackboneTraits) -> Self:
        max_length = self.max_length or min(backbone.max_length, _LONGEST_BY_DEFAULT)
        if max_length > (most := backbone.encoder["max_positions"]):
            raise UserError(f"`max_length` must be at most {most} for `backbone={self.backbone}`.")
        return dataclasses.replace(self, max_length=max_length)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SBERTSettings(TransformerSettings):
    name = "sbert"

    pooling: str | None = option(
        None, "How tokens become a vector. By default, as in the backbone.", ("mean", "max", "cls")
    )
    head: str | None = option(
        None,
        "How two embeddings become logits. By default concat for classification, else cosine.",
        ("cosine", "concat"),
    )
    prompts: str | None = option(
        None,
        "Which of the backbone's prompts open the texts: those for a query and for a document "
        "(sides), or one for both (shared). The default, auto, means sides only for ranking.",
        ("auto", "sides", "shared", "none"),
        before=None,
    )

    @property
    def tokenizing(self) -> dict[str, Any]:
        return super().tokenizing | ({"prompts": self.prompts} if self.prompts else {})

    def for_backbone(self, backbone: BackboneTraits) -> Self:
        prompts = self.prompts or "auto"
        if self.symmetric and prompts in ("auto", "sides"):
            prompts = "shared"
        suited = super().for_backbone(backbone)
        return dataclasses.replace(suited, prompts=prompts if backbone.has_prompts else None)

    @property
    def has_cosine_head(self) -> bool:
        return self.head == "cosine"

    def preferring_cosine_head(self) -> Self:
        return dataclasses.replace(self, head=self.head or "cosine")


@dataclasses.dataclass(frozen=True, kw_only=True)
class BERTSettings(TransformerSettings):
    name = "bert"

    def training_defaults_for(self, backbone: BackboneTraits) -> dict[str, Any]:
        """Lowers the learning rate for a trained head, and raises it for a narrow backbone."""
        if backbone.head_labels:
            return {"learning_rate": 2e-5}
        return {"learning_rate": 1.5e-4} if backbone.encoder["hidden_dim"] <= 384 else {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class LexicalSettings(MatcherSettings):
    """The settings of the matcher with no network, whose score is the blend of the signals."""

    name = "lexical"
    has_network = False
    training_defaults: ClassVar = {"max_steps": 0, "blend": True}

    @property
    def tokenizing(self) -> dict[str, Any]:
        """It needs no download. Its words only tell `dedupe` which texts are blank or long."""
        return {"embeddings": "random", "backbone": None, "max_length": 512}


NETWORKS: dict[str, type[MatcherSettings]] = {
    settings.name: settings
    for settings in (RE2Settings, DecAttSettings, RIMatchSettings, SBERTSettings, BERTSettings)
}
MATCHERS = NETWORKS | {LexicalSettings.name: LexicalSettings}
