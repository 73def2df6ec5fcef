"""The plain data that defines a tokenizer, and the forms of its input and output."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np

from kmatch.storage import artifacts
from kmatch.tokenization.patterns import prompt_starts

SIDES = ("a", "b")
_SETTINGS = "vocabulary.json"
_SENTENCEPIECE_MODEL = "sentencepiece.model"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """Everything that is needed to rebuild a tokenizer. Its fields are part of the stored format.

    Token ids are below `size`. `prefix`, `suffix` and `separator` are the ids of special tokens: a
    single text is `prefix, text, suffix`, and a pair is `prefix, a, suffix, separator, b, suffix`.
    """

    kind: Literal["wordpiece", "sentencepiece", "bpe", "words"]
    size: int
    unknown_id: int  # The `words` kind hashes unknown words into the ids from this one up.
    tokens: tuple[str, ...] = dataclasses.field(default=(), repr=False)  # An id is an index here.
    sentencepiece_model: bytes = dataclasses.field(default=b"", repr=False)  # It holds its tokens.

    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    separator: tuple[int, ...] = ()

    # These come from the config of a pretrained tokenizer.
    lowercase: bool = False
    strip_accents: bool = False
    split_chinese: bool = True
    prefix_space: bool = False
    next_line_is_space: bool = True  # Whether SentencePiece splits words at U+0085.
    compose: bool = False  # Whether texts are first normalized to NFC.
    word_pattern: str = "gpt2"  # How BPE splits a text: see `patterns.WORD_PATTERNS`.
    ignore_merges: bool = False  # Whether BPE leaves whole any word that is a token.
    # BPE finds these in a text before it splits the rest into words.
    added_tokens: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    dropped_bytes: tuple[int, ...] = ()  # BPE has no token for these, and skips them.

    prompts: tuple[str, str] = ("", "")  # These open the texts of side a and those of side b.
    prompt_lengths: tuple[int, int] = (0, 0)  # These count the prompts' tokens.

    def is_unknown(self, token_ids: np.ndarray) -> np.ndarray:
        """Returns whether each id stands for text that is not in the vocabulary."""
        if self.kind == "words":
            return token_ids >= self.unknown_id
        return token_ids == self.unknown_id

    def save(self, folder: Path) -> None:
        settings = vars(self).copy()
        model = settings.pop("sentencepiece_model")
        artifacts.write_json(
            folder / _SETTINGS, {"format_version": artifacts.FORMAT_VERSION, **settings}
        )
        if model:
            (folder / _SENTENCEPIECE_MODEL).write_bytes(model)

    @classmethod
    def load(cls, folder: Path) -> Self:
        settings = artifacts.read_versioned(folder / _SETTINGS)
        del settings["format_version"]
        settings = {k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
        if settings["kind"] in ("sentencepiece", "bpe"):
            settings["sentencepiece_model"] = (folder / _SENTENCEPIECE_MODEL).read_bytes()
        return cls(**settings)


class TokenBatch(NamedTuple):
    """The tokens of several texts end to end, each cut at the tokenizer's limit."""

    token_ids: np.ndarray  # [tokens]
    word_ids: np.ndarray  # [tokens]: a hash of each token's word, which tells unknown words apart
    row_splits: np.ndarray  # [texts + 1]: where each text starts, and where the last one ends
    truncated: np.ndarray  # [texts]: whether the text was cut


def sides_differ(prompts: Iterable[str]) -> bool:
    """Returns whether a text gets one prompt on side a and another on side b."""
    return len(set(prompts)) > 1


def prompted(texts: list[str], prompts: Sequence[str], side: str) -> list[str]:
    """Opens each text with the prompt of its `side`, a or b, unless it has a prompt already."""
    if not (prompt := prompts[SIDES.index(side)]):
        return texts
    starts = tuple(prompt_starts(prompts))
    return [
        prompt * (not (text + b" ").lower().startswith(starts)) + text.decode()
        for text in map(stripped, texts)
    ]


def stripped(text: str) -> bytes:
    """Returns the UTF-8 of a text, without its lone surrogates and its outer white space."""
    return text.encode(errors="ignore").decode().strip().encode()
