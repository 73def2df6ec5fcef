"""This module decides, from a run's data, by which metric and pairs its checkpoint is chosen."""

from kmatch.data.folds import FOLDS
from kmatch.data.pairs import Pairs
from kmatch.settings.training import TrainingSettings
from kmatch.storage.metadata import Selection
from kmatch.storage.run import Run
from kmatch.tasks import task_of

_LEAST_EVIDENCE = 20  # Dev needs this many queries or pairs of the rarer class to choose anything.
_LEAST_PAIRS_FOR_A_BLEND = 500
_MOST_CHEAP_PAIRS = 5000


def selection_for(run: Run, settings: TrainingSettings) -> Selection:
    """Fills in the `metric` and the `folds` that the settings leave open."""
    task = task_of(run)
    train, dev = (Pairs.open(run.pairs_of(split)) for split in ("train", "dev"))
    metric = settings.metric or task.default_metric(train)
    if settings.folds is not None:
        return {"metric": metric, "folds": settings.folds}
    is_small = task.evidence(dev) < _LEAST_EVIDENCE
    if settings.blend:
        is_due = is_small or len(dev) < _LEAST_PAIRS_FOR_A_BLEND
    else:  # A cap on the steps says that the work matters more, so it is not tripled unasked.
        is_due = is_small and len(train) <= _MOST_CHEAP_PAIRS and settings.max_steps is None
    # An earlier run may have learned from train's pairs, so they cannot be held out from it.
    is_possible = not (settings.teacher or settings.init_from) and settings.workers == 1
    is_possible &= task.evidence(train) >= FOLDS or settings.max_steps == 0
    return {"metric": metric, "folds": FOLDS if is_due and is_possible else 0}
