"""Opening a run's best checkpoint, together with its calibrated task."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from kmatch import backend
from kmatch.matchers import Matcher
from kmatch.matchers.saving import load_matcher
from kmatch.signals.blend import Blend
from kmatch.storage.run import Run
from kmatch.tasks import Task, task_from_dict

log = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    """A loaded matcher, the task that turns its logits into scores, and its `CheckpointNotes`."""

    matcher: Matcher
    task: Task
    notes: Mapping[str, Any]
    blend: Blend | None = None


def open_best(run: Run, precision: str) -> Checkpoint:
    """Loads the checkpoint that did best on dev, to compute in `precision`."""
    run.require_model()
    notes = run.checkpoint_notes
    if not run.is_finished:
        log.info("Training has not finished, so its best checkpoint so far is used.")
    matcher = load_matcher(run.best_checkpoint, precision)
    device, dtype = backend.device_name(), matcher.dtype_policy.name
    log.info(f"Loaded {notes['matcher']} on the {device} in {dtype}.")
    blend = Blend.stored_in(run.best_checkpoint)
    return Checkpoint(matcher, task_from_dict(notes["task"]), notes, blend)
