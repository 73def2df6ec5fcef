"""Where a two-class model's threshold goes: at the best value of a metric, or at a user's bound."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike


@dataclasses.dataclass(frozen=True)
class Decision:
    """The goal of a two-class threshold: the best metric, or a minimum precision or recall.

    Attributes:
        metric: `f1` and `macro_f1` are maximised as such. Any other metric stands for accuracy.
        min_precision: If given, the threshold has the best recall at this precision or more.
            If no threshold reaches it, the most precise one is taken.
        min_recall: If given, the threshold has the best precision at this recall or more.
        by_probabilities: Whether to tune the threshold on calibrated probabilities in place of the
            labels, which is steadier when labels are few.
    """

    metric: str = "accuracy"
    min_precision: float | None = None
    min_recall: float | None = None
    by_probabilities: bool = False

    @property
    def is_bounded(self) -> bool:
        return bool(self.min_precision or self.min_recall)

    @property
    def is_for_accuracy(self) -> bool:
        return not self.is_bounded and self.metric not in ("f1", "macro_f1")

    def __str__(self) -> str:
        if self.min_precision:
            return f"a precision of at least {self.min_precision:g}"
        if self.min_recall:
            return f"a recall of at least {self.min_recall:g}"
        return f"the best {'accuracy' if self.is_for_accuracy else self.metric}"

    def threshold(self, scores: ArrayLike, positives: ArrayLike) -> float:
        """Returns the best threshold, where `score >= threshold` means positive.

        `positives` says whether each pair is positive, or how likely that is. The threshold lies
        midway between neighbouring scores, or beyond them all. Of equally good cuts, the nearest
        to 0 wins. It is 0.0 if there is one class only, or if a score is not finite.
        """
        scores, positives = np.asarray(scores), np.asarray(positives, np.float64)
        if not (len(scores) and np.ptp(positives) and np.isfinite(scores).all()):
            return 0.0
        order, cuts = np.argsort(scores), _candidate_cuts(np.unique(scores))
        refused = np.searchsorted(scores[order], cuts)
        missed = np.append(0, np.cumsum(positives[order]))[refused]
        found = positives.sum() - missed
        merits = self._merits(found, len(scores) - refused - found, missed, refused - missed)
        best = cuts[merits == merits.max()]
        return float(best[np.abs(best).argmin()])

    def _merits(self, tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
        """Returns how good each cut is, from its true and false positives and negatives."""
        precision, recall = tp / np.maximum(tp + fp, 1), tp / (tp + fn)
        if self.min_recall:
            return np.where(recall >= self.min_recall, precision, -1)
        if self.min_precision:
            bound = min(self.min_precision, precision.max())
            # Of the cuts that find as many positives, the one with fewer mistakes wins.
            return np.where(precision >= bound, tp + precision / 2, -1)
        if self.is_for_accuracy:
            return tp + tn
        f1 = 2 * tp / (2 * tp + fp + fn)
        return f1 if self.metric == "f1" else f1 + 2 * tn / (2 * tn + fp + fn)


ACCURACY = Decision()


def _candidate_cuts(ascending: np.ndarray) -> np.ndarray:
    """Returns a threshold in each gap between the sorted scores, and one beyond each end."""
    lower, upper = ascending[:-1], ascending[1:]
    midpoints = (lower + upper) / 2
    # Between adjacent floats the midpoint may round down, and would then accept the lower score.
    inner = np.where(midpoints > lower, midpoints, upper)
    lowest, highest = ascending[0], ascending[-1]
    accept_all = 0 if lowest >= 0 else lowest - 1
    reject_all = 0 if highest < 0 else highest + 1
    return np.concatenate([[accept_all], inner, [reject_all]])
