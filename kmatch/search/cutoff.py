"""The lowest score that answers a query. It holds for one model, FAQ and shortlist."""

import logging
import math
from pathlib import Path

import numpy as np

from kmatch import artifacts
from kmatch.artifacts import Run
from kmatch.errors import UserError
from kmatch.evaluation.results import METRICS
from kmatch.search.faq import FAQ
from kmatch.settings.search import AnsweringSettings

_MARGIN = 1e-4  # A score moves by less than this share with the batch that it is computed in.

log = logging.getLogger(__name__)


def choose_cutoff(wrong_scores: np.ndarray, rate: float) -> float:
    """`wrong_scores` has each query's best score when its right entries are withheld.

    A new query is as likely to fall in any of the n + 1 gaps among n such scores. The cut-off
    leaves at most `rate` of the gaps above it, which makes that the expected false-answer rate.
    """
    gaps_above = math.floor(rate * (len(wrong_scores) + 1) + 1e-9)
    if gaps_above == 0:
        raise UserError(
            f"--false_answer_rate={rate:g} needs at least {math.ceil(1 / rate - 1e-9) - 1:,} dev "
            f"queries with a right entry among the candidates, and there are {len(wrong_scores):,}."
            " Raise the rate, or train with a larger dev split."
        )
    highest_refused = float(np.sort(wrong_scores)[-min(gaps_above, len(wrong_scores))])
    if not math.isfinite(highest_refused):
        raise UserError("No cut-off can be chosen: the candidates need wrong entries too.")
    return highest_refused + _MARGIN * max(1, abs(highest_refused))


def results_folder(run: Run, faq: FAQ) -> Path:
    """It holds a folder for each evaluation. The cut-off is among the metrics of `dev`."""
    return run.evaluations / "faq" / faq.fingerprint[:12]


def find_cutoff(faq: FAQ, settings: AnsweringSettings) -> float | None:
    """Never goes on without one in silence, and never applies one chosen for other entries."""
    if settings.answer_all or settings.cutoff is not None:
        return settings.cutoff
    if isinstance(run := faq.model.source, Run):
        folder = results_folder(run, faq)
        cutoff = artifacts.read_optional_json(folder / "dev" / METRICS).get("cutoff")
        has_any = any(folder.parent.glob(f"*/dev/{METRICS}"))
    else:
        served = faq.model.metadata.get("match", {})
        cutoff = served["cutoff"] if served.get("fingerprint") == faq.fingerprint else None
        has_any = served.get("cutoff") is not None
    if cutoff is not None:
        log.info(f"Cut-off: {cutoff:.4g}")
    elif has_any:
        raise UserError(
            f"The cut-off of {faq.model.path} was chosen for other candidates, another shortlist "
            "or an earlier checkpoint. Evaluate the run with this --candidates_file and these "
            "shortlist flags (and export it again), or pass --cutoff or --answer_all."
        )
    else:
        log.warning(
            "Warning: there is no cut-off, so every query gets an answer. To choose one, "
            "evaluate a run with this --candidates_file."
        )
    return cutoff
