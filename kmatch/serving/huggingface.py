"""Exporting a fine-tuned transformer as a folder that sentence-transformers loads."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from kmatch.backbones import hub, writing
from kmatch.backbones.backbone import Backbone, read_backbone
from kmatch.backbones.transformers_family import TransformersFamily
from kmatch.data.pairs import Pairs
from kmatch.data.tokens import Tokens
from kmatch.errors import UserError
from kmatch.evaluation.checkpoint import open_best
from kmatch.evaluation.scoring import Scorer
from kmatch.inference.pretrained import open_pretrained
from kmatch.inference.sources import RunSource
from kmatch.matchers import Matcher
from kmatch.matchers.saving import config_of
from kmatch.serving import huggingface_card
from kmatch.settings.run import select
from kmatch.settings.training import TrainingSettings
from kmatch.storage import artifacts, exports
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Regression, Task, metric_of
from kmatch.tokenization.vocabulary import Vocabulary

_CHECKED_PAIRS, _TOLERANCE = 64, 1e-4

log = logging.getLogger(__name__)


def export_huggingface(run: Run, folder: Path) -> Path:
    """Writes the run's network into the new `folder`, which appears once it is checked."""
    backbone, vocabulary = _first_backbone(run), Vocabulary.load(run.tokens)
    matcher, task, notes, blend = open_best(run, "float32")
    network, left_out = config_of(matcher), ["the signals of spelling and numbers"] * bool(blend)
    if (
        matcher.framing.joined
        and vocabulary.kind != "wordpiece"
        and network["encoder"]["num_segments"]
    ):
        raise UserError(
            f"{run.root} tells a pair's texts apart by segments, which the tokenizer of "
            f"{backbone.name} does not give in transformers. Use `format=savedmodel`."
        )
    if matcher.framing.both_orders:
        matcher.framing = dataclasses.replace(matcher.framing, both_orders=False)
        left_out.append("the averaging of both orders of a pair")

    tokens, verdict = Tokens.open(run.tokens_of("dev")), ""
    if left_out:
        task, verdict = _on_its_own(run, task, Scorer(matcher).logits(tokens), left_out)
    task = _fold_into_head(matcher, task)
    weights = {name: variable.numpy() for name, variable in matcher.named_weights().items()}
    classes = task.classes if isinstance(task, Classification) and task.num_outputs > 1 else ()

    with artifacts.whole(folder) as draft:
        draft.mkdir()
        if encoder := matcher.as_bi_encoder():
            writing.write_encoder(draft, backbone, network, weights, vocabulary.prompts)
            np.savez(draft / exports.HUGGINGFACE_HEAD, allow_pickle=False, **encoder.linear_head())
        else:
            writing.write_cross_encoder(draft, backbone, network, weights, classes or ["score"])
        own = {"task": task.to_dict(), "columns": RunSource(run.root).training_columns()}
        artifacts.write_json(
            draft / exports.HUGGINGFACE_NOTES, {"format_version": artifacts.FORMAT_VERSION, **own}
        )
        _require_same_outputs(draft, matcher, tokens, vocabulary)
        card = huggingface_card.describe(folder, backbone, network, task, notes["step"], verdict)
        (draft / exports.HUGGINGFACE_CARD).write_text(card, "utf-8")
    if verdict:
        log.warning(verdict)
    return folder


def _first_backbone(run: Run) -> Backbone:
    """Returns the backbone that the run started from, through any earlier runs."""
    if "backbone" not in run.settings:
        raise UserError(
            f"`format=huggingface` is for bert and sbert, and {run.root} is "
            f"{run.settings['matcher']}. Train with `matcher=bert` or `matcher=sbert`."
        )
    name = run.settings["backbone"]
    if (earlier := hub.trained_run(name)) and earlier.root.resolve() != run.root.resolve():
        return _first_backbone(earlier)
    try:
        backbone = read_backbone(hub.at_revision(name, run.training_manifest.get("revision")), None)
    except UserError as error:
        raise UserError(
            f"`format=huggingface` needs the files of the model that {run.root} started from. "
            f"{error.message}"
        ) from None
    if not isinstance(backbone.family, TransformersFamily):
        raise UserError(
            f"`format=huggingface` needs a Hugging Face backbone, and {name} is a keras-hub preset."
        )
    return backbone


def _on_its_own(run: Run, task: Task, logits: np.ndarray, left_out: list[str]) -> tuple[Task, str]:
    """Calibrates the network's own `logits` on dev, and says how they do beside the whole run."""
    pairs, metric = Pairs.open(run.pairs_of("dev")), metric_of(run)
    task = task.calibrated(pairs, logits, select(TrainingSettings, run.settings).decision(metric))
    alone = task.metrics(pairs, task.outputs(logits))[metric]
    whole = run.checkpoint_notes["dev"][metric]
    return task, (
        f"This export leaves out {' and '.join(left_out)}. On dev, where it was calibrated again, "
        f"the network alone has {metric} {alone:.4f}, against the run's {whole:.4f}."
    )


def _fold_into_head(matcher: Matcher, task: Task) -> Task:
    """Moves the task's calibration into the last layer, and returns the task without it.

    That layer then gives the scores or, for many classes, the logits of the probabilities.
    """
    kernel, bias = matcher.logits.get_weights()
    if isinstance(task, Classification) and task.num_outputs > 1:
        slope, offset = 1 / task.temperature, task.with_offsets(0 * bias) / task.temperature
    else:
        offset, at_one = task.outputs(np.array([[0.0], [1.0]]))["score"]
        slope = at_one - offset
    matcher.logits.set_weights([kernel * slope, bias * slope + offset])
    if isinstance(task, Regression):
        span = task.high - task.low
        return dataclasses.replace(task, slope=1 / span, intercept=-task.low / span)
    if isinstance(task, Classification):
        return dataclasses.replace(task, temperature=1.0, offsets=())
    return task


def _require_same_outputs(
    folder: Path, matcher: Matcher, tokens: Tokens, vocabulary: Vocabulary
) -> None:
    """Reads the folder back as a published model, and compares it with the run on some of dev."""
    checkpoint, tokenizer = open_pretrained(str(folder), "float32")
    rows = np.arange(min(len(tokens), _CHECKED_PAIRS))
    ours, theirs = (Scorer(each).logits(tokens, rows) for each in (matcher, checkpoint.matcher))
    if tokenizer.vocabulary != vocabulary or not np.allclose(ours, theirs, _TOLERANCE, _TOLERANCE):
        raise UserError(
            "Not exported: read back, the folder does not give the run's outputs. If the "
            "backbone's files have not changed since training, this is a bug in kmatch."
        )
    log.info(f"Read back, it gives the network's outputs on {len(rows)} dev pairs.")
