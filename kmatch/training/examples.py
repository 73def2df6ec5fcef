"""Chooses the pairs that a run trains on, their order, and each one's targets for the loss."""

import dataclasses
import logging

import numpy as np

from kmatch.data.numbering import connected_components
from kmatch.data.pairs import Pairs
from kmatch.data.shuffling import InLists, Shuffled, WithUnlabelled
from kmatch.data.tokens import Tokens, number_texts
from kmatch.errors import UserError
from kmatch.settings.training import TrainingSettings
from kmatch.storage.run import Run
from kmatch.tasks import Ranking, Task

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Examples:
    """Holds a run's training pairs, ready to be cut into batches."""

    tokens: Tokens
    targets: dict[str, np.ndarray]  # As `MatchingLoss` describes them, for each row of `tokens`.
    order: Shuffled


def training_examples(
    run: Run, task: Task, settings: TrainingSettings, held_out: np.ndarray | None = None
) -> Examples:
    """Returns train's pairs and any unlabelled ones, for a teacher's scores or a regularizer.

    `held_out` marks any of train's pairs that cross-validation leaves out.
    """
    folders = [run.pairs_of("train"), run.tokens_of("train")]
    if settings.has_extra_pairs:
        folders = [run.teaching] * 2
    pairs, tokens = Pairs.open(folders[0]), Tokens.open(folders[1])
    is_labelled = has_usable_label(pairs, task, settings.train_unanswerable)
    targets, rows = {"labels": np.nan_to_num(pairs.labels)}, np.flatnonzero(is_labelled)
    unlabelled = np.flatnonzero(np.isnan(pairs.labels))
    if settings.has_extra_pairs:
        targets["is_labelled"] = is_labelled
    if settings.teacher:
        targets["teacher_logits"] = np.load(run.teacher_logits, mmap_mode="r")
        rows = np.arange(len(pairs))
    elif held_out is not None:
        rows = rows[~held_out[rows]]
    elif len(rows) < (labelled := len(pairs) - len(unlabelled)):
        log.info(
            f"Training on the {len(rows):,} of {labelled:,} pairs whose query has a right "
            "answer. `train_unanswerable=True` uses them all."
        )

    order = Shuffled(rows, settings.batch_size)
    if settings.loss == "in_batch":
        is_match = task.is_positive(pairs.labels)
        targets |= _topics(tokens, np.asarray(is_match))
    if settings.loss != "pointwise" and isinstance(task, Ranking):
        targets["groups"] = pairs.groups
        size = settings.list_size or (4 if settings.loss == "in_batch" else 16)
        order = InLists(rows, settings.batch_size, pairs.groups[rows], pairs.labels[rows] > 0, size)
    if len(unlabelled) and not settings.teacher:
        order = WithUnlabelled(rows, 2 * settings.batch_size, order, unlabelled)
    return Examples(tokens, targets, order)


def has_usable_label(pairs: Pairs, task: Task, train_unanswerable: bool) -> np.ndarray:
    """Marks the labelled pairs. Ranking may leave out the queries that have no right answer."""
    usable = ~np.isnan(pairs.labels)
    if isinstance(task, Ranking) and not train_unanswerable:
        usable &= np.isin(pairs.groups, pairs.groups[pairs.labels > 0])
    return usable


def _topics(tokens: Tokens, is_match: np.ndarray) -> dict[str, np.ndarray]:
    """Numbers the texts so that in-batch negatives can skip known positives.

    Two texts get the same number, or topic, if they are duplicates or if positive pairs link them.
    """
    texts = number_texts(tokens)  # [2, pairs]
    a, b = connected_components(texts[:, is_match], texts.max() + 1)[texts]
    if np.bincount(b).max() > 0.9 * len(b):
        raise UserError(
            "`loss=in_batch` has hardly any negatives here, since matching pairs link nearly all "
            "the texts to each other. Use another `loss`."
        )
    return {"topics_a": a, "topics_b": b}
