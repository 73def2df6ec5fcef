"""Lists the labels that are most likely to be wrong: those that cross-validation contradicts."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from kmatch.data.folds import FOLDS
from kmatch.data.pairs import LabelSchema
from kmatch.errors import UserError
from kmatch.settings.run import Settings, values_before
from kmatch.storage.run import Run
from kmatch.tables import writing
from kmatch.tasks import Classification, metric_of, task_of
from kmatch.training.cross_fitting import CrossFitter
from kmatch.training.finishing import judge_for

MOST_SUSPECTS = 100
_COLUMNS = {"file": str, "line": int, "text_a": str, "text_b": str}
_COLUMNS |= {"label": str, "predicted": str, "score": float}

log = logging.getLogger(__name__)


def write_suspects(run: Run, output: Path) -> None:
    """Writes the pairs of train and dev that a model without them gets most confidently wrong."""
    settings, task = Settings.of({}, values_before() | run.settings), task_of(run)
    judge = judge_for(run, settings, task, metric_of(run), with_train=True)
    outputs = judge.cross_validate(_held_out_logits(run, settings)).outputs
    wrongness = task.wrongness(judge.pairs, outputs)
    worst = np.argsort(-wrongness, kind="stable")[: min(MOST_SUSPECTS, np.sum(wrongness > 0))]
    files = [
        item for s in ("train", "dev") for item in run.data_summary["splits"][s]["files"].items()
    ]
    ends, labels = np.cumsum([count for _, count in files]), LabelSchema.of(run).labels

    def described(row: int) -> list[Any]:
        label, predicted = judge.pairs.labels[row], None
        if isinstance(task, Classification):
            predicted = task.classes[outputs["class_index"][row]]
        file, line = files[ends.searchsorted(row, "right")][0], int(judge.pairs.lines[row])
        given = labels[int(label)] if isinstance(task, Classification) else f"{label:g}"
        return [file, line, *judge.pairs.texts(row), given, predicted, float(outputs["score"][row])]

    writing.write_table(output, list(_COLUMNS), map(described, worst), lambda: [*_COLUMNS.values()])
    log.info(f"The {len(worst):,} labels that are most likely to be wrong are in {output}")


def _held_out_logits(run: Run, settings: Settings) -> np.ndarray:
    """Returns the logits that training stored, or else cross-validates now."""
    if run.held_out.exists():
        with np.load(run.held_out) as stored:
            return stored["logits"]
    if settings.training.teacher:
        raise UserError("A student has seen its teacher's labels. Pass the teacher's `run_dir`.")
    by_step = CrossFitter(run, settings, FOLDS).by_step()
    return by_step[min(by_step, key=lambda step: abs(step - run.checkpoint_notes["step"]))]
