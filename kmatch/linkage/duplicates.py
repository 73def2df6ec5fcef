"""Finding the duplicates among records: shortlist, score, check for conflicts, and cluster.

All work is on the distinct texts, in sorted order, so the order of the rows cannot matter.
"""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from kmatch.errors import UserError
from kmatch.inference.model import QUERY, Model
from kmatch.inference.readability import can_read, require_readable, tokenize
from kmatch.linkage import thresholds
from kmatch.linkage.clusters import cluster
from kmatch.linkage.copies import rows_of_copies
from kmatch.linkage.results import Doubt, Duplicates, ScoredPairs
from kmatch.linkage.unlabelled import sameness
from kmatch.linkage.unlabelled.conflicts import Conflicts
from kmatch.linkage.unlabelled.meanings import Meanings
from kmatch.linkage.unseen import unseen_parts_agree
from kmatch.progress import with_progress
from kmatch.search.searcher import PairScorer, Searcher, Shortlist
from kmatch.settings.search import FEW_CANDIDATES, DuplicateSettings
from kmatch.tables.in_memory import Records

_UNSEEN, _TOO_LOW, _OTHERS_DIFFER = (
    "text that the model cannot see differs",
    "below the threshold",
    "their clusters differ",
)
_UNLABELLED_SHORTLIST = 20
_MOST_EXACT_TEXTS = 20_000  # An exact BM25 search among all the texts takes quadratic time.
_MOST_POSTINGS = 1000  # Among more texts than that, a word counts for at most this many.
_SAME_SENTENCE = 0.9  # The cosine that a sentence past the default encoder's cut must reach.

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Judge:
    """Holds what scores pairs, and the rules by which its scores become duplicates."""

    scorer: PairScorer
    threshold: float
    doubtful: float  # The lowest score that is listed for review.
    floor: float  # If the scorer makes the shortlist, no pair up to this cosine is doubtful.
    compared: np.ndarray  # The positions of the distinct texts that it can read.
    conflicts: Conflicts | None
    reader: tuple[Model, float] | None  # Any network that it uses, and that network's threshold.


def find_duplicates(
    model: Model | Meanings,
    encoder: Model | None,
    records: Records,
    settings: DuplicateSettings,
    earlier: Sequence[int] = (),
) -> Duplicates:
    """Clusters the records, where copies and pairs that match both ways round are links.

    Args:
        model: The model that scores, or the vectors of meaning for the rules that need no labels.
        encoder: The model that picks each text's shortlist, if `settings` name one.
        records: The rows.
        settings: The threshold and the shortlist.
        earlier: The clusters of the first rows, which keep them and are not compared again.
    """
    rows_of = rows_of_copies(model if isinstance(model, Model) else None, records.texts)
    distinct, sets = Records(records.names, list(rows_of)), list(rows_of.values())
    known = np.full(len(records.texts), -1, np.int64)  # It has each row's earlier cluster.
    known[: len(earlier)] = earlier
    fixed = known[list(map(min, sets))]
    require_readable(distinct.texts, encoder)
    if isinstance(model, Model):
        judge = _by_model(model, distinct, settings)
    else:
        judge = _without_labels(model, distinct, settings)
        if len(distinct.texts) > FEW_CANDIDATES and not settings.shortlist_size:
            settings = dataclasses.replace(settings, shortlist_size=_UNLABELLED_SHORTLIST)

    pairs, scores = _scored(judge, encoder, distinct.texts, fixed < 0, settings)
    near = pairs[scores >= judge.doubtful]
    reasons = _objections(judge, distinct.texts, near, scores)
    is_match = np.pad(reasons == "", (0, len(pairs) - len(near)))
    apart = near[(reasons != "") & (reasons != _TOO_LOW)]
    clusters = _of_rows(cluster(len(sets), pairs[is_match], fixed, apart), fixed, sets, known)

    scored = ScoredPairs(np.array([rows[0] for rows in sets], np.int64)[pairs], scores, is_match)
    copy_pairs = [(rows[0], row) for rows in sets for row in rows[1:]]
    copies = np.array(copy_pairs, np.int64).reshape(-1, 2)
    copies = copies[copies.max(axis=1) >= len(earlier)]
    return Duplicates(clusters, judge.threshold, _doubts(scored, reasons, clusters), scored, copies)


def _of_rows(
    numbers: np.ndarray, fixed: np.ndarray, sets: list[list[int]], known: np.ndarray
) -> np.ndarray:
    """Gives each row the cluster of its set of copies, unless it has a `known` one already."""
    # Earlier clusters of blank rows are in no set, but new numbers must pass theirs too.
    last = fixed.max(initial=-1)
    numbers = np.where(numbers > last, numbers + known.max(initial=-1) - last, numbers)
    clusters = np.full(len(known), -1, np.int64)
    clusters[[row for rows in sets for row in rows]] = np.repeat(numbers, list(map(len, sets)))
    clusters = np.where(known >= 0, known, clusters)
    blank = np.flatnonzero(clusters < 0)  # Blank texts are never duplicates.
    clusters[blank] = clusters.max(initial=-1) + 1 + np.arange(len(blank))
    return clusters


def _without_labels(meanings: Meanings, distinct: Records, settings: DuplicateSettings) -> _Judge:
    threshold = sameness.THRESHOLD if settings.threshold is None else settings.threshold
    if not 0 < threshold <= 1:
        raise UserError(f"With no `model`, `threshold` must be from 0 to 1. Received: {threshold}.")
    return _Judge(
        sameness.Sameness(distinct.texts, distinct.names, meanings),
        threshold,
        min(sameness.DOUBTFUL, threshold),
        sameness.LOWEST_COSINE,
        np.arange(len(distinct.texts)),
        Conflicts(distinct.names),
        (meanings.encoder, _SAME_SENTENCE) if meanings.encoder else None,
    )


def _by_model(model: Model, distinct: Records, settings: DuplicateSettings) -> _Judge:
    model.require_match_score()
    require_readable(distinct.texts, model)
    threshold = (
        thresholds.own_threshold(model) if settings.threshold is None else settings.threshold
    )
    doubtful = thresholds.doubtful_from(model, threshold)
    has_tokens = np.array(
        [len(each.token_ids) > 0 for each in tokenize(model, distinct.texts)], bool
    )
    readable = np.flatnonzero(can_read(model, distinct.texts) & has_tokens)
    if unreadable := len(distinct.texts) - len(readable):
        log.warning(
            f"Warning: {unreadable:,} texts are mostly unknown to the model, so only their "
            "copies are found."
        )
    floor = thresholds.highest_failing_cosine(model, doubtful)
    conflicts = None if model.source.is_trained else Conflicts(distinct.names)
    return _Judge(model, threshold, doubtful, floor, readable, conflicts, (model, threshold))


def _scored(
    judge: _Judge,
    encoder: Model | None,
    texts: list[str],
    is_new: np.ndarray,
    settings: DuplicateSettings,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `[pairs, 2]` that a new text's shortlist gives, best first, and their scores.

    A pair that is at least doubtful gets the lower score of its two orders.
    """
    count = len(judge.compared)
    shortlist = Shortlist.choose(judge.scorer, encoder, settings, count)
    most_postings = _MOST_POSTINGS if count > _MOST_EXACT_TEXTS else None
    searcher = Searcher(
        judge.scorer, shortlist, [texts[at] for at in judge.compared], most_postings, QUERY
    )
    new, everything = np.flatnonzero(is_new[judge.compared]), searcher.candidates
    floor = judge.floor if shortlist.encoder is judge.scorer else -np.inf
    keys = [np.empty(0, np.int64)]
    for found in searcher.pairs(
        everything if len(new) == count else everything.part(new), floor, spare=1
    ):
        own, others = new[found[:, 0]], found[:, 1]
        own, others = own[own != others], others[own != others]
        is_within = np.arange(len(own)) - np.searchsorted(own, own) < shortlist.size
        keys.append((np.minimum(own, others) * count + np.maximum(own, others))[is_within])
    pairs = np.stack(np.divmod(np.unique(np.concatenate(keys)), max(count, 1)), axis=1)

    scores = searcher.score(everything, pairs[:, 0], pairs[:, 1])
    if not judge.scorer.symmetric:
        near = np.flatnonzero(scores >= judge.doubtful)
        scores[near] = np.minimum(scores[near], searcher.score(everything, *pairs[near].T[::-1]))
    best_first = np.argsort(-scores, kind="stable")
    return judge.compared[pairs[best_first]], scores[best_first]


def _objections(
    judge: _Judge, texts: list[str], pairs: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Returns why each of the best `pairs` is kept apart: "" if it is not, None if far off."""
    is_low = scores[: len(pairs)] < judge.threshold
    reasons = np.where(is_low, _TOO_LOW, "").astype(object)
    if judge.conflicts:
        by_text = np.argsort(pairs[:, 0], kind="stable")  # This keeps a text's words in the cache.
        for at in with_progress(by_text.tolist(), "Checking", "pairs"):
            if conflict := judge.conflicts.between(*(texts[each] for each in pairs[at])):
                reasons[at] = None if is_low[at] else conflict
    if judge.reader:
        passing = np.flatnonzero(reasons == "")
        reasons[passing[~unseen_parts_agree(*judge.reader, texts, pairs[passing])]] = _UNSEEN
    return reasons


def _doubts(scored: ScoredPairs, reasons: np.ndarray, clusters: np.ndarray) -> list[Doubt]:
    """Lists the best pair between any two clusters, up to one for each row. Conflicts come last."""
    found: dict[frozenset[int], Doubt] = {}
    is_listed = np.not_equal(reasons, np.array(None))
    is_conflict = is_listed & (reasons != "") & (reasons != _TOO_LOW)
    for at in np.append(np.flatnonzero(is_listed & ~is_conflict), np.flatnonzero(is_conflict)):
        a, b = sorted(scored.rows[at].tolist())
        if clusters[a] != clusters[b] and len(found) < len(clusters):
            doubt = Doubt(a, b, float(scored.scores[at]), reasons[at] or _OTHERS_DIFFER)
            found.setdefault(frozenset((clusters[a], clusters[b])), doubt)
    return list(found.values())
