"""Ranking one query's documents, which several dialects ask for in their own words."""

from typing import NamedTuple

import numpy as np
import scipy.special

from kmatch.server.refusal import Refusal
from kmatch.server.served import ServedModel
from kmatch.server.service import Service
from kmatch.server.signatures import DEFAULT
from kmatch.tasks import Regression, Task

_RANKED_AT_ONCE = 128  # A longer list is ranked in parts, between which other requests are served.
_LABEL_SPAN = 8  # A regressor's lowest and highest labels stand for logits this far apart.


class Result(NamedTuple):
    position: int
    score: float
    relevance: float  # From 0 to 1.


def can_rank(served: ServedModel) -> bool:
    return served.model.calibrated_task.scores_a_match


async def rerank(
    service: Service, served: ServedModel, query: str, documents: list[str], top_n: int | None
) -> list[Result]:
    """Returns the best `top_n` documents, or all, in the order that `Model.rank` gives."""
    if not can_rank(served):
        raise Refusal(f"{served.name!r} cannot rank, as none of its classes means a match.")
    count = len(documents)
    if served.model.early_exit and top_n and top_n < count:
        service.require_within_limits(count, [query, *documents])
        starts = range(0, count, _RANKED_AT_ONCE)
        lists = [(query, documents[start : start + _RANKED_AT_ONCE], top_n) for start in starts]
        parts = zip(starts, await service.batcher.run(served.best_of, lists, count), strict=True)
        scores = {start + each.position: each.score for start, part in parts for each in part}
    else:
        pairs = [(query, document) for document in documents]
        outputs = await service.run(served.signatures[DEFAULT].operation, pairs)
        scores = {position: float(each["score"]) for position, each in enumerate(outputs)}
    best = sorted(scores, key=lambda position: (-scores[position], position))[:top_n]
    relevances = relevance(np.array([scores[at] for at in best]), served.model.calibrated_task)
    return [
        Result(at, scores[at], each) for at, each in zip(best, relevances.tolist(), strict=True)
    ]


def relevance(scores: np.ndarray, task: Task) -> np.ndarray:
    """Maps scores to between 0 and 1 by the logistic function, which keeps their order."""
    if isinstance(task, Regression):  # On labels up to 100, most scores would round to 1.
        scores = _LABEL_SPAN * (task.as_logits(scores) - 0.5)
    return scipy.special.expit(scores)
