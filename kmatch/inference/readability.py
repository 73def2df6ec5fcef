"""What a model's tokenizer makes of texts: their tokens, and whether it knows enough of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kmatch.errors import UserError
from kmatch.inference.model import TEXTS_PER_CALL, Model
from kmatch.progress import steps
from kmatch.settings.matchers import MULTILINGUAL_MINILM

_SAMPLE_TEXTS = 2000


class TextTokens(NamedTuple):
    """One text's part of a `TokenBatch`."""

    token_ids: np.ndarray
    word_ids: np.ndarray
    truncated: bool


def tokenize(model: Model, texts: list[str]) -> Iterator[TextTokens]:
    """Yields the tokens that `model` reads of each text."""
    for rows in steps(len(texts), TEXTS_PER_CALL, "Reading"):
        token_ids, word_ids, splits, truncated = model.runtime.tokenize(texts[rows])
        by_text = (np.split(ids, splits[1:-1]) for ids in (token_ids, word_ids))
        yield from map(TextTokens, *by_text, truncated)


def can_read(model: Model, texts: list[str]) -> np.ndarray:
    """Returns `bool[texts]`: whether the tokenizer knows at least half of each text's tokens."""
    readable, unknown_id = np.ones(len(texts), bool), model.metadata["unknown_id"]
    if unknown_id is None:
        return readable
    for rows in steps(len(texts), TEXTS_PER_CALL, "Reading"):
        token_ids, _, splits, _ = model.runtime.tokenize(texts[rows])
        unknown_before = np.append(0, np.cumsum(token_ids == unknown_id))[splits]
        readable[rows] = 2 * np.diff(unknown_before) <= np.diff(splits)
    return readable


def require_readable(texts: list[str], *models: Model | None) -> None:
    """Refuses texts that a model mostly cannot read, since they would all look alike to it."""
    sample = texts[:: len(texts) // _SAMPLE_TEXTS + 1]
    for model in filter(None, dict.fromkeys(models)):
        if (unreadable := len(sample) - can_read(model, sample).sum()) > len(sample) / 2:
            raise UserError(
                f"{model.path} cannot read these texts: in {unreadable / len(sample):.0%} of them, "
                f"most tokens are unknown to it. Use a model for their language, such as "
                f"hf://{MULTILINGUAL_MINILM}."
            )
