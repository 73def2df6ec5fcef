"""The interface between a `Model` and the framework that computes for it."""

from typing import Protocol

import numpy as np

from kmatch.tokenization.vocabulary import TokenBatch

Outputs = dict[str, np.ndarray]


class Runtime(Protocol):
    """Runs a loaded model on lists of strings and NumPy arrays.

    `Model` checks its arguments and splits large inputs, so each call gets one batch, which may
    be empty. Several threads may call it at once.
    """

    @property
    def embeds(self) -> bool:
        """Whether the model is a bi-encoder. Only then do `embed` and `compare` work."""

    def expect_few_calls(self) -> None:
        """Skips any compilation, which takes seconds and pays only over a dozen calls or more."""

    @property
    def matches(self) -> bool:
        """Whether an FAQ is built into the model. Only then does `match` work."""
        return False

    @property
    def has_exits(self) -> bool:
        """Whether the model has heads for early exit. Only then does `score_best` work."""
        return False

    def score_best(self, query: str, texts: list[str], top_k: int, bonus: np.ndarray) -> np.ndarray:
        """Returns each text's score, or -inf if its score plus its `bonus` is not near the top."""
        raise TypeError("This model has no such part.")

    def score(self, text_a: list[str], text_b: list[str]) -> Outputs:
        """Returns each pair's `score` and, for classification, its `label` and `probabilities`."""

    def embed(self, texts: list[str], side: str = "a") -> np.ndarray:
        """Returns `float32[texts, dim]` embeddings, for texts on the `side` a or b of a pair."""

    def compare(self, embeddings_a: np.ndarray, embeddings_b: np.ndarray) -> Outputs:
        """Returns what `score` does, from two `float32[pairs, dim]` arrays, row by row."""

    def rescore(
        self, embeddings_a: np.ndarray, embeddings_b: np.ndarray, a: list[str], b: list[str]
    ) -> Outputs:
        """Does what `compare` does for a blended model, which also needs the texts `a` and `b`."""

    def match(self, queries: list[str]) -> Outputs:
        """Returns the outputs of the `match` signature: each query's best entries in the FAQ."""
        raise TypeError("This model has no such part.")

    def tokenize(self, texts: list[str]) -> TokenBatch:
        """Returns the tokens that the model reads, without special tokens."""
