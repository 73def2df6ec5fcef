"""Finding each record's match in another table: shortlist, score, and assign."""

import dataclasses
import logging

import numpy as np
import scipy

from kmatch.errors import UserError
from kmatch.formats import records
from kmatch.formats.cells import as_name
from kmatch.inference.model import Model
from kmatch.inference.readability import require_readable
from kmatch.linkage import thresholds
from kmatch.linkage.results import Links, ScoredPairs
from kmatch.linkage.unlabelled import likeness
from kmatch.linkage.unlabelled.meanings import Meanings, default_encoder
from kmatch.search.searcher import GIVEN, PairScorer, Searcher, Shortlist
from kmatch.settings.search import LinkingSettings
from kmatch.tables.in_memory import Records

RESCORED = 10  # A trained model scores this many of a row's likest candidates.
_MOST_COPIES = 50  # A row is offered at most this many copies of one candidate.
_MOST_POSTINGS = 20_000

log = logging.getLogger(__name__)


def paired_up(
    a: Records, b: Records, settings: LinkingSettings, as_trained: bool
) -> tuple[Records, Records]:
    """Returns both tables with corresponding columns in the same places.

    Flags and a trained model pair them in order. Otherwise columns of one name are paired, and each
    table's other columns are joined into one.
    """
    has_flags = settings.text_column and settings.candidate_column
    if as_trained or len(a.names) == len(b.names) == 1:
        return a, b
    if has_flags and len(a.names) == len(b.names):
        return a, b
    keys_a, keys_b = ([as_name(name) for name in side.names] for side in (a, b))
    shared = [key for key in dict.fromkeys(keys_a) if key in keys_b]
    groups = [[[keys.index(key)] for key in shared] for keys in (keys_a, keys_b)]
    rests = [
        [at for at in range(len(k)) if [at] not in own]
        for k, own in zip((keys_a, keys_b), groups, strict=True)
    ]
    if any(rests):
        groups = [[*own, rest] for own, rest in zip(groups, rests, strict=True)]
    if all(rests):
        joined = (
            ", ".join(side.names[at] for at in rest)
            for side, rest in zip((a, b), rests, strict=True)
        )
        log.info(
            "These columns have no namesake, so they are compared as one: %s with %s.", *joined
        )
    return _regrouped(a, groups[0]), _regrouped(b, groups[1])


def _regrouped(table: Records, groups: list[list[int]]) -> Records:
    def regroup(cells: list[str], between: str) -> list[str]:
        return [between.join(filter(None, (cells[at] for at in group))) for group in groups]

    rows = (regroup(records.cells_of(text, len(table.names)), " ") for text in table.texts)
    return Records(
        [name or "other" for name in regroup(table.names, "_")], list(map(records.joined, rows))
    )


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
    trained = model if model and model.source.is_trained else None
    threshold = _threshold(trained, settings)
    if not (queries and candidates):
        pairs, scores = np.empty((0, 2), np.int64), np.empty(0, np.float32)
    elif trained and settings.shortlist:
        pairs, scores = _scored(trained, encoder, queries, candidates, settings)
    else:
        meanings = Meanings(
            default_encoder(everything, precision) if trained or not model else model
        )
        columns = len(a.names) if len(a.names) == len(b.names) else 1
        scorer = likeness.Likeness(everything, columns, meanings)
        first_stage = dataclasses.replace(settings, shortlist_size=None) if trained else settings
        pairs, scores = _scored(scorer, encoder, queries, candidates, first_stage)
        if trained:
            pairs = _best_of_each(pairs, scores, settings.shortlist_size or RESCORED)[0]
            scores = _rescored(trained, queries, candidates, pairs)

    good, good_scores = pairs[scores >= threshold], scores[scores >= threshold]
    if settings.many_to_one:
        best = _best_of_each(good, good_scores, 1)
        offers, offered = _between_rows(*best, rows_a, [rows[:1] for rows in rows_b])
    else:
        offers, offered = _between_rows(good, good_scores, rows_a, rows_b)
        chosen = _assigned(offers, offered - threshold)
        offers, offered = offers[chosen], offered[chosen]
    matches, own_scores = np.full(len(a.texts), -1), np.full(len(a.texts), np.nan, np.float32)
    matches[offers[:, 0]], own_scores[offers[:, 0]] = offers[:, 1], offered
    firsts = [np.array([rows[0] for rows in each], np.int64) for each in (rows_a, rows_b)]
    rows = np.stack([firsts[0][pairs[:, 0]], firsts[1][pairs[:, 1]]], axis=1)
    return Links(
        matches, own_scores, threshold, ScoredPairs(rows, scores, matches[rows[:, 0]] == rows[:, 1])
    )


def _threshold(trained: Model | None, settings: LinkingSettings) -> float:
    if trained:
        trained.require_match_score()
        return (
            thresholds.own_threshold(trained) if settings.threshold is None else settings.threshold
        )
    threshold = likeness.THRESHOLD if settings.threshold is None else settings.threshold
    if not 0 <= threshold <= 1:
        raise UserError(
            f"With no trained model, `threshold` must be from 0 to 1. Received: {threshold}."
        )
    return threshold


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


def _best_of_each(
    pairs: np.ndarray, scores: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Keeps each query's `most` best pairs."""
    order = np.lexsort((-scores, pairs[:, 0]))
    queries = pairs[order, 0]
    kept = order[np.arange(len(order)) - np.searchsorted(queries, queries) < most]
    return pairs[kept], scores[kept]


def _between_rows(
    pairs: np.ndarray, scores: np.ndarray, rows_a: list[list[int]], rows_b: list[list[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Turns pairs of distinct texts into pairs of rows.

    Each copy of a query is offered a few copies of the candidate, starting at a different one.
    """
    found = [
        (row, rows_b[b][(number + offset) % len(rows_b[b])], at)
        for at, (a, b) in enumerate(pairs.tolist())
        for number, row in enumerate(rows_a[a])
        for offset in range(min(len(rows_b[b]), _MOST_COPIES))
    ]
    table = np.array(found, np.int64).reshape(-1, 3)
    return table[:, :2], scores[table[:, 2]]


def _assigned(pairs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Returns the indices of the pairs with the largest total gain that share no row."""
    if not len(pairs):
        return np.empty(0, np.int64)
    (_, a), (_, b) = (np.unique(side, return_inverse=True) for side in pairs.T)
    rows, columns = a.max() + 1, b.max() + 1
    # Each row also has a column of its own, which stands for no match. Costs must be above zero.
    spare, no_match = np.arange(rows), gains.max() + 1.0
    costs = np.append(no_match - gains.astype(np.float64) - 1e-9, np.full(rows, no_match))
    graph = scipy.sparse.csr_array((costs, (np.append(a, spare), np.append(b, columns + spare))))
    chosen = scipy.sparse.csgraph.min_weight_full_bipartite_matching(graph)[1]
    return np.flatnonzero(chosen[a] == b)
