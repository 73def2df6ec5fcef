"""Finding each record's match in another table: shortlist, score, and assign."""

import dataclasses
import logging

import numpy as np

from kmatch.errors import UserError
from kmatch.inference.model import Model
from kmatch.inference.readability import require_readable
from kmatch.linkage import thresholds
from kmatch.linkage.assignment import Offers, best_of_each
from kmatch.linkage.results import Links, ScoredPairs
from kmatch.linkage.unlabelled.likeness import Likeness
from kmatch.linkage.unlabelled.meanings import Meanings, default_encoder
from kmatch.search.searcher import GIVEN, PairScorer, Searcher, Shortlist
from kmatch.settings.search import LinkingSettings
from kmatch.tables.in_memory import Records

RESCORED = 10  # A trained model scores this many of a row's likest candidates.
_CLEAR, _LOWEST_THRESHOLD = 0.5, 0.3
_LOWEST_IF_SHARED = 0.45  # With `many_to_one`, no better claim can displace a weak match.
_OVERLAPS = (0.6, 0.88)  # The threshold falls from one to the other between these shares.
_MOST_POSTINGS = 20_000

log = logging.getLogger(__name__)


def find_links(
    model: Model | None,
    encoder: Model | None,
    a: Records,
    b: Records,
    settings: LinkingSettings,
    precision: str | None = None,
) -> Links:
    """Matches each record of `a` with at most one of `b`.

    Args:
        model: A trained model to score with, or a published encoder to take the meanings from.
        encoder: The model that picks each record's shortlist, if `settings` name one.
        a, b: The two tables, as `paired_up` returns them.
        settings: The threshold, the shortlist, and whether records may share a match.
        precision: That of the default encoder.
    """
    (queries, rows_a), (candidates, rows_b) = _distinct(a.texts), _distinct(b.texts)
    everything = sorted({*queries, *candidates})
    require_readable(everything, model, encoder)
    trained = model if model and (model.source.is_trained or not model.embeds) else None
    if trained:
        trained.require_match_score()
    elif not 0 <= (settings.threshold or 0) <= 1:
        raise UserError(
            f"With no trained model, `threshold` is from 0 to 1. Received: {settings.threshold}."
        )

    if not (queries and candidates):
        pairs, scores = np.empty((0, 2), np.int64), np.empty(0, np.float32)
    elif trained and settings.shortlist:
        pairs, scores = _scored(trained, encoder, queries, candidates, settings)
    else:
        reader = model if model and not trained else default_encoder(everything, precision)
        columns = len(a.names) if len(a.names) == len(b.names) else 1
        scorer = Likeness(everything, columns, Meanings(reader))
        first_stage = dataclasses.replace(settings, shortlist_size=None) if trained else settings
        pairs, scores = _scored(scorer, encoder, queries, candidates, first_stage)
        if trained:
            pairs = best_of_each(pairs, scores, settings.shortlist_size or RESCORED)[0]
            scores = _rescored(trained, queries, candidates, pairs)
    offers = Offers(pairs, scores, rows_a, rows_b, settings.many_to_one)
    if (threshold := settings.threshold) is None:
        threshold = thresholds.own_threshold(trained) if trained else _suited_threshold(offers)
    return _links(offers, threshold, len(a.texts))


def _suited_threshold(offers: Offers) -> float:
    """Returns a threshold that is lower the more rows have a clear match.

    If nearly all have one, the others probably do too. If not, a weak match is more likely to be a
    row's sibling, such as another model of one product.
    """
    share = offers.matched_share(_CLEAR)
    lowest = _LOWEST_IF_SHARED if offers.many_to_one else _LOWEST_THRESHOLD
    threshold = round(float(np.interp(share, _OVERLAPS, (_CLEAR, lowest))), 2)
    log.info(f"The threshold is {threshold}, since {share:.0%} of the rows have a clear match.")
    return threshold


def _links(offers: Offers, threshold: float, count: int) -> Links:
    linked, linked_scores = offers.accepted(threshold)
    matches, scores = np.full(count, -1), np.full(count, np.nan, np.float32)
    matches[linked[:, 0]], scores[linked[:, 0]] = linked[:, 1], linked_scores
    a, b = (
        np.array([rows[0] for rows in side], np.int64)[positions]
        for side, positions in zip((offers.rows_a, offers.rows_b), offers.pairs.T, strict=True)
    )
    shortlisted = ScoredPairs(np.stack([a, b], axis=1), offers.scores, matches[a] == b)
    return Links(matches, scores, threshold, shortlisted)


def _distinct(texts: list[str]) -> tuple[list[str], list[list[int]]]:
    """Returns the texts that are not blank, once each and sorted, and the rows of each."""
    rows: dict[str, list[int]] = {text: [] for text in sorted(set(texts) - {""})}
    for row, text in enumerate(texts):
        rows.get(text, []).append(row)
    return list(rows), list(rows.values())


def _scored(
    scorer: PairScorer,
    encoder: Model | None,
    queries: list[str],
    candidates: list[str],
    settings: LinkingSettings,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `[pairs, 2]` positions of each query's shortlist, and their scores."""
    shortlist = Shortlist.choose(scorer, encoder, settings, len(candidates))
    searcher = Searcher(scorer, shortlist, candidates, _MOST_POSTINGS)
    encoded = searcher.encode(queries)
    pairs = np.concatenate(list(searcher.pairs(encoded, -np.inf)))
    return pairs, searcher.score(encoded, *pairs.T)


def _rescored(
    model: Model, queries: list[str], candidates: list[str], pairs: np.ndarray
) -> np.ndarray:
    used, positions = np.unique(pairs[:, 1], return_inverse=True)
    searcher = Searcher(model, Shortlist(len(used), GIVEN), [candidates[at] for at in used])
    return searcher.score(searcher.encode(queries), pairs[:, 0], positions)
