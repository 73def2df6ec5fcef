"""Finding the duplicates among texts.

All work is on the distinct texts, in sorted order, so the order of the rows cannot matter.
"""

import collections
import dataclasses
import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import regex

from kmatch.formats.cells import folded
from kmatch.inference.model import Model
from kmatch.inference.readability import can_read, require_readable, tokenize
from kmatch.linkage.clusters import cluster
from kmatch.linkage.unseen import UnseenText
from kmatch.progress import steps
from kmatch.search.searcher import Searcher, Shortlist
from kmatch.settings.search import BM25, DuplicateSettings
from kmatch.tasks import Regression

_TOP_OF_SCALE = 0.9  # A regression model's default threshold lies this far up its scale.
_QUERIES_PER_STEP = 4096
_COSINE_STEP = 0.001
_MOST_EXACT_TEXTS = 20_000  # An exact BM25 search among all the texts takes quadratic time.
_MOST_POSTINGS = 1000  # Among more texts than that, a word counts for at most this many.
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_SENTENCE_PUNCTUATION = regex.compile(r"\p{Terminal_Punctuation}(?!\d)")

log = logging.getLogger(__name__)


class Duplicate(NamedTuple):
    """A pair of rows that are duplicates.

    Attributes:
        row_a: The index of the earlier row, from 0.
        row_b: The index of the later row.
        score: The model's score, or None for copies, which are not scored.
    """

    row_a: int
    row_b: int
    score: float | None


@dataclasses.dataclass(frozen=True, repr=False)
class Duplicates:
    """The duplicates that `kmatch.dedupe` found.

    Attributes:
        clusters: An integer array with a number for each text. Duplicates share their number.
        threshold: The lowest score that counted as a duplicate.

    Example:
        >>> texts = ["Where is my order?", "where is my ORDER?", "Can I pay by card?"]
        >>> clusters = kmatch.dedupe("runs/encoder", texts).clusters
        >>> bool(clusters[0] == clusters[1])
        True
    """

    clusters: np.ndarray
    threshold: float
    _rows: list[list[int]]  # It has the rows of each set of copies.
    _links: np.ndarray  # [links, 2]: sets of copies that the model matched, best first
    _scores: np.ndarray  # [links]

    def pairs(self) -> Iterator[Duplicate]:
        """Yields the pairs that link the duplicates: first the copies, then the others by score.

        One row stands for each set of copies. The set's other rows are paired with it alone, so
        n copies give n - 1 pairs.

        Yields:
            `(row_a, row_b, score)` named tuples.

        Example:
            >>> list(kmatch.dedupe("runs/encoder", ["Any news?", "any news?"]).pairs())
            [Duplicate(row_a=0, row_b=1, score=None)]
        """
        for first, *copies in self._rows:
            yield from (Duplicate(min(first, row), max(first, row), None) for row in copies)
        for (a, b), score in zip(self._links, self._scores, strict=True):
            pair = self._rows[a][0], self._rows[b][0]
            yield Duplicate(min(pair), max(pair), float(score))

    @property
    def pair_count(self) -> int:
        """The number of pairs that `pairs` yields."""
        return sum(len(rows) - 1 for rows in self._rows) + len(self._links)

    def __repr__(self) -> str:
        sizes = np.bincount(self.clusters)
        return (
            f"{self.pair_count:,} duplicate pairs among {len(self.clusters):,} rows; "
            f"{sizes[sizes > 1].sum():,} rows are in {(sizes > 1).sum():,} clusters of two or "
            f"more, and the largest has {sizes.max(initial=0):,}"
        )


def find_duplicates(
    model: Model, encoder: Model | None, texts: list[str], settings: DuplicateSettings
) -> Duplicates:
    """Clusters `texts`, where copies and pairs that `model` matches both ways round are links.

    `encoder` is the model that picks each text's shortlist, if `settings` name one.
    """
    model.require_match_score()
    threshold = _own_threshold(model) if settings.threshold is None else settings.threshold
    rows_of = _rows_of_copies(model, texts)
    distinct = list(rows_of)
    require_readable(distinct, model, encoder)
    unseen = UnseenText(model, distinct)
    readable = np.flatnonzero(can_read(model, distinct) & (unseen.lengths > 0))
    if unreadable := len(distinct) - len(readable):
        log.warning(
            f"Warning: {unreadable:,} texts are mostly unknown to the model, so only their "
            "copies are found."
        )
    shortlist = Shortlist.choose(model, encoder, settings, len(readable))
    most_postings = _MOST_POSTINGS if len(readable) > _MOST_EXACT_TEXTS else None
    searcher = Searcher(model, shortlist, [distinct[at] for at in readable], most_postings)
    links, scores = _matching(searcher, _shortlisted(searcher, threshold), threshold)
    links = readable[links]
    agree = unseen.agrees(links, threshold)
    if not agree.all():
        log.info(f"Left out {(~agree).sum():,} pairs that differ in text the model cannot see.")
    links, scores = links[agree], scores[agree]

    numbers, clusters = cluster(len(distinct), links), np.full(len(texts), -1, np.int64)
    for number, rows in zip(numbers, rows_of.values(), strict=True):
        clusters[rows] = number
    blank = np.flatnonzero(clusters < 0)  # Blank texts are never duplicates.
    clusters[blank] = numbers.max(initial=-1) + 1 + np.arange(len(blank))
    return Duplicates(clusters, threshold, list(rows_of.values()), links, scores)


def _rows_of_copies(model: Model, texts: list[str]) -> dict[str, list[int]]:
    """Returns the rows of each set of copies, under the set's first text in sorted order.

    Copies have the same `_wording` and the same tokens. Blank rows are left out.
    """
    identical: dict[str, list[int]] = collections.defaultdict(list)
    for row, text in enumerate(texts):
        identical[text].append(row)
    wordings = {text: _wording(text) for text in sorted(filter(None, identical))}
    counts = collections.Counter(wordings.values())
    alike = [text for text, wording in wordings.items() if counts[wording] > 1]
    firsts: dict[tuple[str, bytes], str] = {}
    original = {
        text: firsts.setdefault((wordings[text], tokens.token_ids.tobytes()), text)
        for text, tokens in zip(alike, tokenize(model, alike), strict=True)
    }
    rows_of: dict[str, list[int]] = collections.defaultdict(list)
    for text in wordings:
        rows_of[original.get(text, text)] += identical[text]
    return rows_of


def _wording(text: str) -> str:
    """Removes differences of case, width, spacing and sentence punctuation."""
    return folded(_SENTENCE_PUNCTUATION.sub(" ", _INVISIBLE.sub("", text))) or text


def _own_threshold(model: Model) -> float:
    """Returns the threshold that was chosen on dev, or else a guess, with a warning."""
    if model.threshold is not None:
        log.info(f"The threshold is {model.threshold:.4g}, which training chose.")
        return model.threshold
    threshold, meaning = 0.0, "even odds"
    if isinstance(task := model.calibrated_task, Regression):
        low, high = task.low, task.high
        threshold, meaning = low + _TOP_OF_SCALE * (high - low), f"{_TOP_OF_SCALE:.0%} of its scale"
    log.warning(
        f"Warning: this model has no threshold chosen on dev, so it is {threshold:.4g}, {meaning}. "
        "Look at the weakest pairs, and set `threshold`."
    )
    return threshold


def _shortlisted(searcher: Searcher, threshold: float) -> np.ndarray:
    """Returns the sorted `[pairs, 2]` positions where either text is on the other's shortlist."""
    count, shortlist, model = len(searcher.texts), searcher.shortlist, searcher.model
    floor = 0.0 if shortlist.method == BM25 else -np.inf  # With no word in common, BM25 gives 0.
    if shortlist.encoder is model and model.metadata["head"] == "cosine" and not model.blended:
        floor = _highest_failing_cosine(searcher, threshold)
    keys = [np.empty(0, np.int64)]
    for step in steps(count, _QUERIES_PER_STEP, "Shortlisting"):
        positions, scores = searcher.find(searcher.candidates.part(step), spare=1)
        own = np.arange(count)[step, None]
        others = positions != own
        kept = others & (others.cumsum(axis=1) <= shortlist.size) & (scores > floor)
        keys.append((np.minimum(own, positions) * count + np.maximum(own, positions))[kept])
    return np.stack(np.divmod(np.unique(np.concatenate(keys)), max(count, 1)), axis=1)


def _highest_failing_cosine(searcher: Searcher, threshold: float) -> float:
    """Returns a cosine up to which no pair reaches `threshold`, for a model with a cosine head."""
    cosines = np.linspace(-1, 1, round(2 / _COSINE_STEP) + 1)
    a, b = np.zeros(
        (2, len(cosines), searcher.candidates.for_scoring.embeddings.shape[1]), np.float32
    )
    a[:, 0], b[:, 0], b[:, 1] = 1, cosines, np.sqrt(1 - cosines**2)
    passing = cosines[searcher.model.compare(a, b) >= threshold]
    return passing.min(initial=1) - 2 * _COSINE_STEP


def _matching(
    searcher: Searcher, pairs: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the pairs that pass both ways round, best first, and the lower score of each."""
    scores = searcher.score(searcher.candidates, pairs[:, 0], pairs[:, 1])
    passed = np.flatnonzero(scores >= threshold)
    if not searcher.model.symmetric:
        back = searcher.score(searcher.candidates, pairs[passed, 1], pairs[passed, 0])
        scores[passed] = np.minimum(scores[passed], back)
        passed = passed[back >= threshold]
    best_first = passed[np.argsort(-scores[passed], kind="stable")]
    return pairs[best_first], scores[best_first]
