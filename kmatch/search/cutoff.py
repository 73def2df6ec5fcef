"""Choosing a cut-off, the lowest score that answers a query, and finding a stored one that holds.

A cut-off depends on the checkpoint, the precision, the entries, the shortlist, and which entries
share an answer.
"""

import itertools
import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy  # SciPy loads a submodule on its first use, which keeps this import cheap.

from kmatch.data.pairs import Pairs
from kmatch.errors import UserError
from kmatch.search.candidates import AnswerColumn, CandidatesFile
from kmatch.search.faq import FAQ
from kmatch.search.right_entries import from_pairs
from kmatch.settings.search import AnsweringSettings
from kmatch.settings.training import INT8
from kmatch.storage import artifacts, results
from kmatch.storage.metadata import MatchMetadata, SharedAnswers
from kmatch.storage.run import Run

WITHHELD = "withheld"  # Says that answerable queries stood in, with their right entries withheld.
_CONFIDENCE = 0.75
_MARGIN = 1e-4  # A score moves by less than this share with the batch that it is computed in.

log = logging.getLogger(__name__)


class Cutoff(NamedTuple):
    """A stored cut-off, with the shared answers that it was chosen for."""

    score: float
    shared_answers: SharedAnswers | None  # It is None if there was no `answer_column`.


def fewest_queries(rate: float) -> int:
    """Returns how many queries it takes to promise so low a share of false answers."""
    return math.ceil(1 / rate - 1e-9) - 1


def choose_cutoff(
    wrong_scores: np.ndarray, rate: float, is_binding: bool = True, is_cautious: bool = False
) -> float:
    """Returns the lowest cut-off whose expected share of false answers is at most `rate`.

    `wrong_scores` has the best scores of queries that should get no answer. A new query is
    equally likely to fall in any of the n + 1 gaps among n such scores, and the cut-off leaves at
    most `rate` of those gaps above it. This is split conformal prediction.

    That holds on average, so about half of such cut-offs let more through. One that `is_cautious`
    leaves fewer gaps above it, so that three in four keep to the rate, if there are scores enough.

    Too few scores are an error if the rate `is_binding`. Otherwise the cut-off is above them all.
    """
    gaps_above = math.floor(rate * (len(wrong_scores) + 1) + 1e-9)
    if gaps_above == 0:
        problem = (
            f"`false_answer_rate={rate:g}` needs at least {fewest_queries(rate):,} queries to set "
            f"the cut-off on, and there are {len(wrong_scores):,}."
        )
        if is_binding:
            raise UserError(f"{problem} Raise the rate, or add some to an `unanswerable_file`.")
        log.warning(f"Warning: {problem} Expect up to {1 / (len(wrong_scores) + 1):.0%}.")
    if is_cautious:
        sure = scipy.stats.binom.ppf(1 - _CONFIDENCE, len(wrong_scores), rate)
        gaps_above = min(gaps_above, int(sure))
    highest_refused = float(np.sort(wrong_scores)[-np.clip(gaps_above, 1, len(wrong_scores))])
    return highest_refused + _MARGIN * max(1, abs(highest_refused))


def results_folder(run: Run, faq: FAQ, name: str) -> Path:
    """Returns the folder of the run's evaluation `name` against `faq`."""
    return results.faq_evaluation(run, faq.fingerprint, faq.model.metadata["precision"], name)


def dependencies(run: Run, faq: FAQ, answers: AnswerColumn | None) -> dict[str, Any]:
    """Returns everything that a cut-off depends on, for its evaluation's manifest."""
    return {
        "fingerprint": faq.fingerprint,
        "precision": faq.model.metadata["precision"],
        "checkpoint": artifacts.fingerprint(run.best_checkpoint),
        "shared_answers": answers.shared(faq.candidates) if answers else None,
    }


def find_cutoff(
    faq: FAQ, settings: AnsweringSettings, file: CandidatesFile | None = None
) -> float | None:
    """Returns the cut-off to answer with, and sets `faq.shared_answers` for an export to store.

    `file` is the `candidates_file`, if the candidates came from one.

    Raises:
        UserError: If the model has cut-offs, but none of them holds for `faq`.
    """
    if settings.answer_all or settings.cutoff is not None:
        return settings.cutoff
    model = faq.model
    own_threshold = model.threshold if len(model.classes) == 2 else None
    if run := model.source.run:
        found = stored_cutoff(run, faq, file)
        has_any = results.has_faq_cutoff(run)
    else:
        served = model.metadata.get("match")
        has_any = served is not None and served["cutoff"] not in (None, own_threshold)
        found = _served_cutoff(served, faq, file) if served and has_any else None
    if found:
        log.info(f"The cut-off is {found.score:.4g}.")
        faq.shared_answers = found.shared_answers
        return found.score
    if has_any:
        raise UserError(
            f"The cut-off of {model.path} was chosen for other candidates, for entries that share "
            "answers in another way, or for another shortlist, precision or checkpoint. Evaluate "
            "the run with this `candidates_file`, its `answer_column`, and these shortlist and "
            "precision flags (and export it again). Or pass `cutoff` or `answer_all=True`."
        )
    if own_threshold is None and faq.replies is None:  # A plain ranking needs no cut-off.
        return None
    effect = "every query gets an answer"
    if own_threshold is not None:
        effect = f"the model's own threshold for single pairs, {own_threshold:.4g}, is used"
    log.warning(
        f"Warning: no cut-off was chosen for these candidates, so {effect}. To limit false "
        "answers, train from an `faq_file`, or evaluate a run with this `candidates_file`."
    )
    return own_threshold


def stored_cutoff(run: Run, faq: FAQ, file: CandidatesFile | None) -> Cutoff | None:
    """Returns the cut-off that evaluate chose on dev, if it holds for `faq`, read from `file`."""
    # kmatch 0.1 filed the evaluations of every precision where those of float32 now go.
    unsuffixed = results.faq_evaluation(run, faq.fingerprint, results.USUAL_PRECISION, "dev")
    for folder in filter(results.has_metrics, [results_folder(run, faq, "dev"), unsuffixed]):
        stored = artifacts.read_manifest(folder)
        now = dependencies(run, faq, None)
        if now["precision"] == INT8 and folder == unsuffixed:
            # int8 moves a score by far less than the uncertainty of a cut-off.
            now["precision"] = results.USUAL_PRECISION
        if any(stored.get(key, now[key]) != now[key] for key in ("precision", "checkpoint")):
            continue
        score = results.read_metrics(folder)["cutoff"]
        if "shared_answers" not in stored:
            return _cutoff_by_predictions(score, folder, run, faq, file)
        if _share_answers_as(stored["shared_answers"], faq, file):
            return Cutoff(score, stored["shared_answers"])
        break
    return None


def _served_cutoff(served: MatchMetadata, faq: FAQ, file: CandidatesFile | None) -> Cutoff | None:
    """Returns the cut-off of an export's `match` signature, if it holds for `faq`.

    The checkpoint and the precision need no check, since they cannot change in an export.
    """
    shared = served.get("shared_answers")
    holds = served["fingerprint"] == faq.fingerprint and _share_answers_as(shared, faq, file)
    return Cutoff(served["cutoff"], shared) if holds and served["cutoff"] is not None else None


def _share_answers_as(shared: SharedAnswers | None, faq: FAQ, file: CandidatesFile | None) -> bool:
    """Returns whether the entries in `file` share answers as they did when a cut-off was chosen.

    A cut-off that was chosen with no answers holds for any, since sharing only makes it cautious.
    """
    if shared is None:
        return True
    if file is None:
        return False
    answers = file.answer_column or file.answers_named(shared["column"]) or file.answers
    return answers is not None and answers.shared(faq.candidates)["groups"] == shared["groups"]


def _cutoff_by_predictions(
    score: float, folder: Path, run: Run, faq: FAQ, file: CandidatesFile | None
) -> Cutoff | None:
    """Returns the cut-off of an evaluation by kmatch 0.1, if it holds for `faq`.

    Its manifest does not say which entries shared answers. Its predictions do list each dev
    query's right entries, and the cut-off holds if those are unchanged.
    """
    listed = {row["query"]: set(row["right"]) for row in results.read_predictions(folder)}
    dev = Pairs.open(run.pairs_of("dev"))
    for answers in itertools.chain([None], file.likely_answers() if file else ()):
        right = from_pairs(faq, answers.texts if answers else None, dev).right
        if listed == {query: {faq.distinct[at] for at in own} for query, own in right.items()}:
            return Cutoff(score, answers.shared(faq.candidates) if answers else None)
    return None
