"""What answers queries alone: a model's FAQ, or a saved index of documents."""

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from kmatch.errors import UserError
from kmatch.inference.model import Model
from kmatch.inference.runtime import Outputs
from kmatch.search.documents.index import Hit
from kmatch.search.documents.opening import open_index
from kmatch.search.faq import FAQ
from kmatch.search.opening import has_faq, open_faq
from kmatch.search.padding import padded
from kmatch.server.batching import Operation, Row, query_size
from kmatch.server.signatures import SAMPLE_TEXTS
from kmatch.settings.search import SearchSettings
from kmatch.settings.serve import ServeSettings


def faq_of(model: Model, settings: ServeSettings) -> Callable[[list[str]], Outputs] | None:
    """Returns what gives the outputs of the `match` signature, if the model has an FAQ."""
    if model.runtime.matches and not settings.changes_faq:
        return model.runtime.match
    if settings.candidates_file is not None or has_faq(model.source):
        return functools.partial(_match, open_faq(model, settings))
    if model.runtime.matches:
        raise UserError(f"To change how {model.path} answers, pass its `candidates_file` too.")
    return None


def _match(faq: FAQ, queries: list[str]) -> Outputs:
    answers = faq.answers(queries)
    ids, scores = padded(answers, faq.top_k)

    def pick(texts: list[str]) -> np.ndarray:
        return np.array(
            _sendable([[texts[at] if at >= 0 else "" for at in r] for r in ids]), object
        )

    answered = np.array([answer.answered for answer in answers])
    outputs = {"ids": ids, "texts": pick(faq.candidates), "scores": scores, "answered": answered}
    return outputs | ({"answers": pick(faq.replies)} if faq.replies else {})


def _sendable(value: Any) -> Any:
    """Drops any half of a surrogate pair, which a user's JSON file can hold but UTF-8 cannot."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="ignore"))


class ServedIndex:
    """A saved index with its models, warmed up.

    Attributes:
        search: Gives the `Hit`s for a row of a query and a `top_k`. With no answer, there are none.
    """

    def __init__(self, location: str, settings: ServeSettings) -> None:
        self.location, self._cutoff = location, settings.cutoff
        self.index = open_index(SearchSettings(index_dir=location, top_k=settings.top_k))
        if self.index.reranker:
            self.index.reranker.early_exit &= settings.early_exit
        self._judge = self.index.reranker or self.index.encoder
        if self._cutoff is not None and self._judge is None:
            raise UserError(f"`cutoff` needs a model's score, and {location} searches words alone.")
        self.search = Operation(self._search, query_size)
        self._search([(SAMPLE_TEXTS[0], None)])  # The first call may compile.
        self.search([(text, None) for text in SAMPLE_TEXTS])

    def __str__(self) -> str:
        return f"the {len(self.index):,} documents in {self.location}"

    def _search(self, rows: list[Row]) -> list[list[Hit]]:
        found: dict[Row, list[Hit]] = {}
        for top_k in {top_k for _, top_k in rows}:
            queries = [query for query, own in rows if own == top_k]
            for query, hits in zip(queries, self.index.search_all(queries, top_k), strict=True):
                found[query, top_k] = list(map(Hit._make, _sendable(hits)))
        if self._judge and self._cutoff is not None:
            # A search's own scores mean nothing across queries, so the model judges the best hit.
            best = {row: (row[0], hits[0].passage) for row, hits in found.items() if hits}
            scores = zip(best, self._judge.score(list(best.values())), strict=True)
            found |= {row: [] for row, score in scores if score < self._cutoff}
        return [found[row] for row in rows]
