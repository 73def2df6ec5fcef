"""Finding the duplicates among texts. All work is on the distinct texts, in sorted order, so the
order of the rows cannot matter."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kmatch.progress import steps
from kmatch.search.clusters import cluster
from kmatch.search.searcher import Searcher, Shortlist, require_readable
from kmatch.settings.search import BM25, DuplicateSettings

if TYPE_CHECKING:
    from kmatch.serving.model import Model

_TOP_OF_SCALE = 0.9
_QUERIES_A_STEP = 4096
_COSINE_STEP = 0.001

log = logging.getLogger(__name__)


class Duplicate(NamedTuple):
    row_a: int  # From 0, and less than `row_b`.
    row_b: int
    score: float | None  # None for identical texts, which the model is not asked about.


@dataclasses.dataclass(frozen=True, repr=False)
class Duplicates:
    """What `kmatch.dedupe` returns."""

    clusters: np.ndarray  # [rows]: a number that duplicates share
    threshold: float
    _rows: list[list[int]]  # Those of each distinct text.
    _links: np.ndarray  # [links, 2]: distinct texts that the model matched, best first
    _scores: np.ndarray  # [links]

    def pairs(self) -> Iterator[Duplicate]:
        """Each unordered pair of rows once: identical texts, then the others, best first."""
        for rows in self._rows:
            yield from (Duplicate(a, b, None) for a, b in itertools.combinations(rows, 2))
        for (a, b), score in zip(self._links, self._scores, strict=True):
            for pair in itertools.product(self._rows[a], self._rows[b]):
                yield Duplicate(min(pair), max(pair), float(score))

    @property
    def pair_count(self) -> int:
        copies = np.array(list(map(len, self._rows)), np.int64)
        return int((copies * (copies - 1) // 2).sum() + copies[self._links].prod(axis=1).sum())

    def __repr__(self) -> str:
        sizes = np.bincount(self.clusters)
        return (
            f"{self.pair_count:,} duplicate pairs among {len(self.clusters):,} rows; "
            f"{sizes[sizes > 1].sum():,} rows are in {(sizes > 1).sum():,} clusters of two or "
            f"more, and the largest has {sizes.max(initial=0):,}"
        )


def find_duplicates(
    model: "Model", encoder: "Model | None", texts: list[str], settings: DuplicateSettings
) -> Duplicates:
    model.require_match_score()
    threshold = _own_threshold(model) if settings.threshold is None else settings.threshold
    rows_of: dict[str, list[int]] = {text: [] for text in sorted(set(filter(None, texts)))}
    blank: list[int] = []
    for row, text in enumerate(texts):
        rows_of.get(text, blank).append(row)
    distinct = list(rows_of)
    require_readable(distinct, model, encoder)
    readable = np.flatnonzero(model.can_read(distinct))
    if unreadable := len(distinct) - len(readable):
        log.warning(
            f"Warning: {unreadable:,} texts are mostly unknown to the model, so only their exact "
            "copies are found."
        )
    shortlist = Shortlist.choose(model, encoder, settings, len(readable))
    searcher = Searcher(model, shortlist, [distinct[at] for at in readable])
    links, scores = _matching(searcher, _shortlisted(searcher, threshold), threshold)
    links = readable[links]

    numbers, clusters = cluster(len(distinct), links), np.empty(len(texts), np.int64)
    for number, rows in zip(numbers, rows_of.values(), strict=True):
        clusters[rows] = number
    clusters[blank] = numbers.max(initial=-1) + 1 + np.arange(len(blank))
    return Duplicates(clusters, threshold, list(rows_of.values()), links, scores)


def _own_threshold(model: "Model") -> float:
    if model.threshold is not None:
        log.info(f"Threshold: {model.threshold:.4g}, which was the most accurate on dev's pairs.")
        return model.threshold
    threshold, meaning = 0.0, "even odds"
    if model.task == "regression":
        low, high = model.metadata["low"], model.metadata["high"]
        threshold, meaning = low + _TOP_OF_SCALE * (high - low), f"{_TOP_OF_SCALE:.0%} of its scale"
    log.warning(
        f"Warning: this model has no threshold chosen on dev, so it is {threshold:.4g}, {meaning}. "
        "Look at the weakest pairs, and set --threshold."
    )
    return threshold


def _shortlisted(searcher: Searcher, threshold: float) -> np.ndarray:
    """`[pairs, 2]`: each pair in which either text is on the other's shortlist, the lower first."""
    count, shortlist, model = len(searcher.candidates.texts), searcher.shortlist, searcher.model
    floor = 0.0 if shortlist.method == BM25 else -np.inf  # With no word in common, BM25 gives 0.
    if shortlist.encoder is model and model.metadata.get("head") == "cosine":
        floor = _highest_failing_cosine(searcher, threshold)
    keys = [np.empty(0, np.int64)]
    for step in steps(count, _QUERIES_A_STEP, "Shortlisting"):
        positions, scores = searcher.find(searcher.candidates.part(step), spare=1)
        own = np.arange(count)[step, None]
        others = positions != own
        kept = others & (others.cumsum(axis=1) <= shortlist.size) & (scores > floor)
        keys.append((np.minimum(own, positions) * count + np.maximum(own, positions))[kept])
    return np.stack(np.divmod(np.unique(np.concatenate(keys)), max(count, 1)), axis=1)


def _highest_failing_cosine(searcher: Searcher, threshold: float) -> float:
    """Where the score follows from the cosine alone, pairs up to this one need no scoring."""
    cosines = np.linspace(-1, 1, round(2 / _COSINE_STEP) + 1)
    a, b = np.zeros((2, len(cosines), searcher.candidates.for_scoring.shape[1]), np.float32)
    a[:, 0], b[:, 0], b[:, 1] = 1, cosines, np.sqrt(1 - cosines**2)
    passing = cosines[searcher.model.compare(a, b) >= threshold]
    return passing.min(initial=1) - 2 * _COSINE_STEP


def _matching(
    searcher: Searcher, pairs: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that reach the threshold both ways round, best first, and their lower scores."""
    scores = searcher.score(searcher.candidates, pairs[:, 0], pairs[:, 1])
    passed = np.flatnonzero(scores >= threshold)
    if not searcher.model.symmetric:
        back = searcher.score(searcher.candidates, pairs[passed, 1], pairs[passed, 0])
        scores[passed] = np.minimum(scores[passed], back)
        passed = passed[back >= threshold]
    best_first = passed[np.argsort(-scores[passed], kind="stable")]
    return pairs[best_first], scores[best_first]
