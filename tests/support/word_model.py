"""A bi-encoder in NumPy that adds up its words' vectors, so that a search's results are known."""

import dataclasses
import random
import re
import zlib
from pathlib import Path

import numpy as np
import pytest

from kmatch.inference.model import Model
from kmatch.inference.runtime import Runtime
from kmatch.inference.sources import ModelSource
from kmatch.tokenization.vocabulary import TokenBatch

WORDS = [a + b + c for a in "bdfgk" for b in "aeiou" for c in ("mp", "rk", "nt", "lb")]
SYNONYMS = {"automobile": "car", "physician": "doctor", "purchase": "buy"}


def unit_vector(text):
    """Synonyms share a vector, and a word with a digit has none, as if the model were blind."""
    words = [SYNONYMS.get(word, word) for word in re.findall(r"\b[a-z]+\b", text.lower())]
    seeds = [zlib.crc32(word.encode()) for word in ["", *words]]
    total = sum(np.random.default_rng(seed).normal(size=256) for seed in seeds)
    return (total / np.linalg.norm(total)).astype(np.float32)


class WordRuntime(Runtime):
    """A token is a word. As a reranker, it prefers the longer candidate."""

    embeds = True

    def __init__(self, limit, embeds):
        self.limit, self.embeds, self.embedded = limit, embeds, []

    def embed(self, texts, side):
        self.embedded += [(side, text) for text in texts]
        read = [" ".join(text.split()[: self.limit - 2]) for text in texts]
        return np.array(list(map(unit_vector, read)), np.float32).reshape(-1, 256)

    def expect_few_calls(self):
        pass

    def compare(self, a, b):
        return {"score": (a * b).sum(axis=1)}

    def score(self, text_a, text_b):
        return {"score": np.array(list(map(len, text_b)), np.float32)}

    def tokenize(self, texts):
        lengths = np.array([len(text.split()) for text in texts], int)
        splits = np.cumsum([0, *np.minimum(lengths, self.limit)])
        ids = np.ones(splits[-1], int)
        return TokenBatch(ids, ids, splits, lengths > self.limit)


@dataclasses.dataclass(frozen=True)
class WordSource(ModelSource):
    name: str
    limit: int
    embeds: bool
    is_trained = False

    @classmethod
    def find(cls, location):
        return None

    @property
    def path(self):
        return Path(self.name)

    def identity(self):
        return self.name

    def open(self, precision):
        metadata = {"task": "ranking", "step": 0, "symmetric": False, "unknown_id": 0}
        metadata |= {"matcher": "sbert" if self.embeds else "bert", "precision": precision}
        metadata |= {"head": "cosine" if self.embeds else None, "columns": self.training_columns()}
        return metadata, WordRuntime(self.limit, self.embeds)


def word_model(name="words", limit=512, embeds=True):
    return Model.load(WordSource(name, limit, embeds))


@pytest.fixture
def default_encoder(monkeypatch):
    """The word model, which stands in for the encoders that `rank` would download."""
    model = word_model()
    monkeypatch.setattr("kmatch.search.documents.opening._load_default", lambda *_: model)
    monkeypatch.setattr("kmatch.search.opening.default_model", lambda *_: model)
    return model


def filler(count, seed):
    words = random.Random(seed).choices(WORDS, k=count)
    return " ".join(word + "." * (at % 9 == 8) for at, word in enumerate(words))


def documents(count=40):
    return [{"id": f"d{at}", "text": filler(20, at)} for at in range(count)]
