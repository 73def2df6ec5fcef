"""Completes the best checkpoint with any blend, and with its final calibration and threshold."""

import dataclasses
from typing import Any

import numpy as np

from kmatch.data.pairs import Pairs
from kmatch.data.tokens import Tokens
from kmatch.evaluation.baselines import cross_validated_verdict
from kmatch.evaluation.held_out import Judge
from kmatch.evaluation.scoring import Scorer, served_logits
from kmatch.evaluation.unreadable import UnreadableRule
from kmatch.formats import records
from kmatch.matchers import saving
from kmatch.memory import release_models
from kmatch.settings.run import Settings
from kmatch.signals.blend import Blend, stored_signals
from kmatch.signals.rarities import count_rarities
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Task, metric_of, task_from_dict
from kmatch.tasks.decision import ACCURACY, Decision
from kmatch.tokenization.vocabulary import Vocabulary


def dev_notes(task: Task, dev: Pairs, logits: np.ndarray) -> dict[str, Any]:
    """Returns what a checkpoint notes of its calibrated task and of its metrics on dev."""
    metrics = task.metrics(dev, task.outputs(logits))
    metrics["loss"] = float(np.mean(task.losses(dev.labels.astype("float32"), logits)))
    return {"task": task.to_dict(), "dev": metrics}


def judge_for(run: Run, settings: Settings, task: Task, metric: str, with_train: bool) -> Judge:
    """Returns the judge of a run's held-out logits: those for dev, after any for train."""
    train, dev = (Pairs.open(run.pairs_of(split)) for split in ("train", "dev"))
    pairs = train.followed_by(dev) if with_train else dev
    signals, names = None, run.data_summary["columns"]
    if settings.training.blend:
        columns = records.shared_columns(names["text_a"], names["text_b"])
        signals = stored_signals(pairs, count_rarities(train), columns)
    decision = Decision(metric, by_probabilities=with_train)
    return Judge(task, pairs, decision, signals, settings.matcher.symmetric)


def finish_checkpoint(
    run: Run, settings: Settings, task: Task, precision: str, held_out: np.ndarray | None
) -> dict[str, Any]:
    """Rewrites the best checkpoint if need be, and returns its part of the run's summary.

    `held_out` has cross-validation's logits for train and dev. Without them, dev alone is used.
    """
    metric, summary = metric_of(run), {}
    decision = settings.training.decision(metric)
    if "selection" not in run.training_manifest:
        decision = ACCURACY  # Runs of format 1 chose their thresholds so.
    needs_more = settings.training.blend or held_out is not None or decision.is_bounded
    # The model will score in float32, so that is where its threshold must be chosen.
    if needs_more or precision != "float32":
        summary = _refit(run, settings, task, decision, held_out)
    notes = run.checkpoint_notes
    if "threshold" not in summary:
        summary |= _threshold(task_from_dict(notes["task"]), decision, notes["dev"], "dev")
    best = {"best_step": notes["step"], "metric": metric, "best_value": notes["dev"][metric]}
    return best | summary


def _refit(
    run: Run, settings: Settings, task: Task, decision: Decision, held_out: np.ndarray | None
) -> dict[str, Any]:
    release_models()
    dev, tokens = Pairs.open(run.pairs_of("dev")), Tokens.open(run.tokens_of("dev"))
    network = Scorer(saving.load_matcher(run.best_checkpoint, "float32")).logits(tokens)
    release_models()  # Rewriting the checkpoint reads all its weights again.
    rule = UnreadableRule.of(Vocabulary.load(run.tokens), task)
    if held_out is None and not settings.training.blend:
        logits = served_logits(network, dev, tokens, None, rule)
        notes = dev_notes(task.calibrated(dev, logits, decision), dev, logits)
        saving.add_to_checkpoint(run.best_checkpoint, {}, **notes)
        return {}

    judge = judge_for(run, settings, task, decision.metric, with_train=held_out is not None)
    decision = dataclasses.replace(decision, by_probabilities=held_out is not None)
    judge = dataclasses.replace(judge, decision=decision)
    logits = network if held_out is None else held_out
    head, blend = judge.fit(logits), None
    if head.weights:
        blend = Blend(count_rarities(Pairs.open(run.pairs_of("train"))), *head.weights)
    rule = dataclasses.replace(rule, task=head.task)
    notes = dev_notes(head.task, dev, served_logits(network, dev, tokens, blend, rule))
    saving.add_to_checkpoint(run.best_checkpoint, blend.named_arrays() if blend else {}, **notes)

    fitted = task.metrics(judge.pairs, head.task.outputs(head.logits(logits, judge.signals)))
    summary = _threshold(head.task, decision, fitted, "the held-out pairs")
    verdict = cross_validated_verdict(judge.cross_validate(logits), decision)
    return summary | ({"cross_validation": verdict} if verdict else {})


def _threshold(task: Task, decision: Decision, metrics: Any, where: str) -> dict[str, Any]:
    """Describes a two-class model's threshold, given its metrics on the pairs that chose it."""
    if not isinstance(task, Classification) or task.threshold is None:
        return {}
    precision, recall = metrics["precision"] or 0.0, metrics["recall"] or 0.0
    goal = f"was chosen for {decision}"
    warning = ""
    if precision < (decision.min_precision or 0):
        goal, warning = "is the most precise", f"Warning: no threshold gives {decision}. "
    described = (
        f"{warning}The threshold, {task.describe_threshold()}, {goal}. On {where} it has a "
        f"precision of {precision:.3f} and a recall of {recall:.3f}."
    )
    return {"threshold": described}
