"""A loaded model, with the operations that requests queue for."""

import functools
from pathlib import Path

import numpy as np

from kmatch.inference.model import Model, Ranked
from kmatch.inference.sources import find_model
from kmatch.server.answering import faq_of
from kmatch.server.batching import Operation, Row, text_size
from kmatch.server.signatures import SAMPLE_TEXTS, signatures_of
from kmatch.settings.serve import ServeSettings
from kmatch.storage import exports


class ServedModel:
    """One version of a model, warmed up. A request keeps the one that it began with.

    Attributes:
        version: The number of an export's version, or else 1.
        signatures: What it computes, by TF Serving's names.
        best_of: Gives `Model.rank`'s result for a row of a query, documents and a `top_k`.
        count_tokens: Gives the number of tokens that the model reads, for a row of one text.
    """

    def __init__(self, name: str, location: str, settings: ServeSettings) -> None:
        source = find_model(location)
        self.name = name
        self.model = model = Model.load(source, source.fixed_precision or settings.precision)
        model.early_exit &= settings.early_exit
        self.version = int(model.path.name) if exports.is_numbered(Path(model.path)) else 1
        self.signatures = signatures_of(model, faq_of(model, settings))
        self.best_of = Operation(functools.partial(_best_of, model), _list_size)
        if model.early_exit:  # Its graphs are made ready on their first use.
            self.best_of([(SAMPLE_TEXTS[0], SAMPLE_TEXTS, 1)])
        self.count_tokens = Operation(functools.partial(_count_tokens, model))
        self.count_tokens([(text,) for text in SAMPLE_TEXTS])

    def __str__(self) -> str:
        return f"{self.model.path} in {self.model.metadata['precision']}"


def _best_of(model: Model, rows: list[Row]) -> list[list[Ranked]]:
    return [model.rank(query, documents, top_k=top_k) for query, documents, top_k in rows]


def _list_size(row: Row) -> int:
    query, documents, _ = row
    return sum(text_size((query, document)) for document in documents)


def _count_tokens(model: Model, rows: list[Row]) -> list[int]:
    return np.diff(model.runtime.tokenize([text for (text,) in rows]).row_splits).tolist()
