"""The lowest score that answers a query: choosing it, and finding a stored one that still holds.

A cut-off depends on the checkpoint, the precision, the entries, the shortlist, and which entries
share an answer.
"""

import itertools
import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.errors import UserError
from kmatch.search.candidates import AnswerColumn, CandidatesFile, SharedAnswers
from kmatch.search.faq import FAQ
from kmatch.search.right_entries import right_entries
from kmatch.settings.search import AnsweringSettings
from kmatch.storage import artifacts
from kmatch.storage.results import METRICS, PREDICTIONS, read_rows
from kmatch.storage.run import Run

_MARGIN = 1e-4  # A score moves by less than this share with the batch that it is computed in.

log = logging.getLogger(__name__)


class Cutoff(NamedTuple):
    score: float
    shared_answers: SharedAnswers | None  # None if it was chosen with no `answer_column`.


def choose_cutoff(wrong_scores: np.ndarray, rate: float) -> float:
    """`wrong_scores` has each query's best score when its right entries are withheld.

    A new query is as likely to fall in any of the n + 1 gaps among n such scores. The cut-off
    leaves at most `rate` of the gaps above it, which makes that the expected false-answer rate.
    """
    gaps_above = math.floor(rate * (len(wrong_scores) + 1) + 1e-9)
    if gaps_above == 0:
        raise UserError(
            f"`false_answer_rate={rate:g}` needs at least {math.ceil(1 / rate - 1e-9) - 1:,} dev "
            f"queries with a right entry among the candidates, and there are {len(wrong_scores):,}."
            " Raise the rate, or train with a larger dev split."
        )
    highest_refused = float(np.sort(wrong_scores)[-min(gaps_above, len(wrong_scores))])
    return highest_refused + _MARGIN * max(1, abs(highest_refused))


def results_folder(run: Run, faq: FAQ) -> Path:
    """It holds a folder for each evaluation. The cut-off is among the metrics of `dev`."""
    precision = faq.model.metadata["precision"]
    suffix = "" if precision == "float32" else f"-{precision}"
    return run.faq_evaluations / f"{faq.fingerprint[:12]}{suffix}"


def dependencies(run: Run, faq: FAQ, answers: AnswerColumn | None) -> dict[str, Any]:
    """All that an evaluation's cut-off depends on, for its manifest."""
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
        has_any = any(run.evaluations.glob(f"faq/*/dev/{METRICS}"))
    else:
        served = model.metadata.get("match", {})
        has_any = served.get("cutoff") not in (None, own_threshold)
        found = _served_cutoff(served, faq, file) if has_any else None
    if found:
        log.info(f"Cut-off: {found.score:.4g}")
        faq.shared_answers = found.shared_answers
        return found.score
    if has_any:
        raise UserError(
            f"The cut-off of {model.path} was chosen for other candidates, for entries that share "
            "answers in another way, or for another shortlist, precision or checkpoint. Evaluate "
            "the run with this `candidates_file`, its `answer_column`, and these shortlist and "
            "precision flags (and export it again). Or pass `cutoff` or `answer_all=True`."
        )
    effect = "every query gets an answer"
    if own_threshold is not None:
        effect = f"the model's own threshold for single pairs, {own_threshold:.4g}, is used"
    log.warning(
        f"Warning: no cut-off was chosen for these candidates, so {effect}. To limit false "
        "answers, evaluate a run with this `candidates_file`."
    )
    return own_threshold


def stored_cutoff(run: Run, faq: FAQ, file: CandidatesFile | None) -> Cutoff | None:
    """Returns the cut-off that evaluate chose on dev, if it holds for `faq`, read from `file`."""
    own = results_folder(run, faq)
    # kmatch 0.1 filed every precision under the bare fingerprint.
    for folder in dict.fromkeys([own / "dev", own.with_name(faq.fingerprint[:12]) / "dev"]):
        if not (folder / METRICS).is_file():
            continue
        stored = artifacts.read_manifest(folder)
        now = dependencies(run, faq, None)
        if any(stored.get(key, now[key]) != now[key] for key in ("precision", "checkpoint")):
            continue
        score = artifacts.read_json(folder / METRICS)["cutoff"]
        if "shared_answers" not in stored:
            return _cutoff_by_predictions(score, folder, run, faq, file)
        if _share_answers_as(stored["shared_answers"], faq, file):
            return Cutoff(score, stored["shared_answers"])
        break
    return None


def _served_cutoff(served: dict[str, Any], faq: FAQ, file: CandidatesFile | None) -> Cutoff | None:
    """`served` describes an export's `match`. The export fixes the checkpoint and the precision."""
    shared = served.get("shared_answers")
    holds = served["fingerprint"] == faq.fingerprint and _share_answers_as(shared, faq, file)
    return Cutoff(served["cutoff"], shared) if holds else None


def _share_answers_as(shared: SharedAnswers | None, faq: FAQ, file: CandidatesFile | None) -> bool:
    """A cut-off chosen with no answers holds for any, since shared ones only make it cautious."""
    if shared is None:
        return True
    answers = (file.answer_column or file.answers_named(shared["column"])) if file else None
    return answers is not None and answers.shared(faq.candidates)["groups"] == shared["groups"]


def _cutoff_by_predictions(
    score: float, folder: Path, run: Run, faq: FAQ, file: CandidatesFile | None
) -> Cutoff | None:
    """For an evaluation by kmatch 0.1, whose manifest does not say which entries shared answers.

    Its predictions list each dev query's right entries, and the cut-off holds if they still are.
    """
    listed = {row["query"]: set(row["right"]) for row in read_rows(folder / PREDICTIONS)}
    dev = Pairs.open(run.pairs_of("dev"))
    for answers in itertools.chain([None], file.likely_answers() if file else ()):
        right, _ = right_entries(run, faq, answers.texts if answers else None, dev)
        if listed == {query: {faq.distinct[at] for at in own} for query, own in right.items()}:
            return Cutoff(score, answers.shared(faq.candidates) if answers else None)
    return None
