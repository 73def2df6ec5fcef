"""The checks that a new version must pass before it appears, since a server serves it at once."""

import functools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import tensorflow as tf

from kmatch.data.pairs import Pairs
from kmatch.data.tokens import Tokens
from kmatch.errors import UserError
from kmatch.evaluation.checkpoint import Checkpoint
from kmatch.evaluation.scoring import Scorer, served_logits
from kmatch.evaluation.unreadable import UnreadableRule
from kmatch.inference.model import Model
from kmatch.inference.sources.exported import export_at
from kmatch.inference.tensorflow_runtime import TensorFlowRuntime
from kmatch.matchers.saving import load_matcher
from kmatch.search.faq import FAQ
from kmatch.search.padding import NO_ID, padded
from kmatch.settings.stages import ExportSettings
from kmatch.settings.training import INT8
from kmatch.storage.faqs import KeptFAQ
from kmatch.storage.run import Run
from kmatch.tasks import metric_of
from kmatch.tokenization.vocabulary import Vocabulary

# An export's score may differ from the checkpoint's by this share of its size, or of 1.
SCORE_TOLERANCES = {"float32": 1e-4, "mixed_bfloat16": 0.05}
BFLOAT16_METRIC_TOLERANCE = 0.003
_MOST_INT8_NOISE = 0.25  # This is a share of the spread of dev's scores. It is usually under 0.1.
_LARGEST_LOGIT = 1000  # Sound models stay under 100.
_MATCH_QUERIES = 16
_REMEDY = "Pass another `export_dir`, or `force=True` to put it live anyway."

log = logging.getLogger(__name__)


class DevCheck:
    """Checks a reloaded `export` of `checkpoint` on the raw texts of the run's dev split."""

    def __init__(self, run: Run, checkpoint: Checkpoint, export: Model) -> None:
        self.run, self.checkpoint, self.export = run, checkpoint, export
        self._rule = UnreadableRule.of(Vocabulary.load(run.tokens), checkpoint.task)
        self.precision = export.metadata["precision"]
        self.metric = metric_of(run)
        self._pairs = Pairs.open(run.pairs_of("dev"))
        self._tokens = Tokens.open(run.tokens_of("dev"))
        self._outputs = self._outputs_of(export)
        self.metrics = self._measure(self._outputs)

    def require_all(self, faq: FAQ | None, newest: Path | None, settings: ExportSettings) -> None:
        """Runs every check that applies. `force` skips those of quality and compatibility."""
        self.require_checkpoint_scores()
        if faq and self.export.runtime.matches:
            self.require_ranks_as(faq)
        if settings.force:
            return
        if self.precision == INT8:
            self.require_int8_quality(settings.tolerance)
        elif self.precision != "float32":
            self.require_bfloat16_quality()
        if newest:
            self.require_fit_to_replace(newest, settings.tolerance)

    @functools.cached_property
    def _expected(self) -> dict[str, np.ndarray]:
        """The outputs that `evaluate` would give. Asking for them refuses a diverged model."""
        logits = Scorer(self.checkpoint.matcher).logits(self._tokens)
        if not (largest := np.abs(logits).max()) <= _LARGEST_LOGIT:
            raise UserError(
                f"Not exported: training diverged, and the model's logits reach {largest:.2g} on "
                "dev. Train it again with a lower `learning_rate`."
            )
        return self._as_served(logits)

    def require_checkpoint_scores(self) -> None:
        """Refuses a diverged model, or an export whose scores differ from those of `evaluate`."""
        expected = self._expected["score"]
        if self.precision == INT8:  # Its rounding is a matter of quality, which has its own check.
            return
        gap = np.abs(self._outputs["score"] - expected).max()
        if not self._are_close(self._outputs["score"], expected).all():
            raise UserError(
                f"Not exported: on dev, the export's scores are up to {gap:.2g} from the "
                f"checkpoint's. If no file in {self.run.root} was changed, this is a bug in kmatch."
            )
        log.info(
            f"Reloaded, it gives the checkpoint's scores on {len(expected):,} dev pairs "
            f"(largest difference {gap:.1g})."
        )

    def require_ranks_as(self, faq: FAQ) -> None:
        """Refuses a `match` signature that ranks differently from `faq`, which uses NumPy."""
        texts = (self._pairs.texts(row)[0] for row in range(len(self._pairs)))
        queries = list(dict.fromkeys(texts))[:_MATCH_QUERIES]
        ids, scores = padded(faq.answers(queries), faq.top_k)
        expected = np.where(ids == NO_ID, 0, scores)
        outputs = _signatures(self.export)["match"](query=tf.constant(queries))
        served = np.where(outputs["ids"].numpy() == NO_ID, 0, outputs["scores"].numpy())
        agreeing = self._are_close(served, expected).all(axis=1).sum()
        # Rounding can decide which of two texts gets the last place on a shortlist.
        if len(queries) - agreeing > len(queries) // 8:
            raise UserError(
                f"Not exported: the match signature ranks as the checkpoint does for only "
                f"{agreeing} of {len(queries)} dev queries. This is a bug in kmatch."
            )
        log.info(
            f"Its match signature ranks as it should for {agreeing} of {len(queries)} queries."
        )

    def require_int8_quality(self, tolerance: float) -> None:
        """Refuses an int8 export whose metric is worse than float32's, or whose scores are far."""
        expected, reduced = self._expected, self._value()
        full = self._value(self.checkpoint.task.metrics(self._pairs, expected))
        noise = np.sqrt(np.mean((self._outputs["score"] - expected["score"]) ** 2))
        spread = expected["score"].std()
        comparison = (
            f"int8 takes dev {self.metric} from {full:.4f} to {reduced:.4f}, and moves scores by "
            f"about {noise:.2g}, where their standard deviation is {spread:.2g}"
        )
        if reduced < full - tolerance or not noise <= _MOST_INT8_NOISE * spread + 1e-4:
            raise UserError(
                f"Not exported: {comparison}. The metric may fall by `tolerance={tolerance}`, and "
                f"scores move by {_MOST_INT8_NOISE:.0%} of that deviation. Pass "
                "`precision=float32`, or `force=True` to accept it."
            )
        log.info(f"{comparison}.")

    def require_bfloat16_quality(self) -> None:
        """Refuses a bfloat16 export whose dev metric is not close to that of float32."""
        scorer = Scorer(load_matcher(self.run.best_checkpoint, "float32"))
        full = self._value(self._measure(self._as_served(scorer.logits(self._tokens))))
        reduced = self._value()
        comparison = f"bfloat16 takes dev {self.metric} from {full:.4f} to {reduced:.4f}"
        if abs(reduced - full) > BFLOAT16_METRIC_TOLERANCE:
            raise UserError(
                f"Not exported: {comparison}, a change of over {BFLOAT16_METRIC_TOLERANCE}. "
                "Pass `precision=float32`, or `force=True` to accept it."
            )
        log.info(f"{comparison}.")

    def require_fit_to_replace(self, version: Path, tolerance: float) -> None:
        """Refuses an export that would break the clients of `version`, or is worse on dev."""
        try:
            live = Model.load(export_at(version))
        except UserError as error:
            raise UserError(
                f"Cannot compare with the newest version. {error.message} {_REMEDY}"
            ) from None
        offered = _contract(self.export)
        for term, promised in _contract(live).items():
            if offered.get(term) != promised:
                raise UserError(
                    f"Not exported: clients of {version} rely on its {term}, {promised}, and this "
                    f"model has {offered.get(term) or 'none'}. {_REMEDY}"
                )
        if KeptFAQ.of_run(self.run).exists:
            return  # Dev is part of the FAQ, which the earlier version may have trained on.
        old, new = self._value(self._measure(self._outputs_of(live))), self._value()
        comparison = f"dev {self.metric} is {new:.4f}, against {old:.4f} for {version}"
        if new < old - tolerance:
            raise UserError(
                f"Not exported: {comparison}, which is worse by more than `tolerance={tolerance}`. "
                f"{_REMEDY}"
            )
        log.info(f"Its {comparison}.")

    def _are_close(self, scores: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Returns which scores are within the precision's tolerance of those expected.

        A score near 0 is a sum of terms of the usual size, so its rounding error is like theirs.
        """
        usual_size = max(1, np.percentile(np.abs(expected), 75, method="lower"))
        limits = SCORE_TOLERANCES[self.precision] * np.maximum(np.abs(expected), usual_size)
        return np.abs(scores - expected) <= limits

    def _as_served(self, logits: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the outputs that the network's logits on dev lead to, computed in NumPy."""
        logits = served_logits(logits, self._pairs, self._tokens, self.checkpoint.blend, self._rule)
        return self.checkpoint.task.outputs(logits)

    def _outputs_of(self, model: Model) -> dict[str, np.ndarray]:
        return model.outputs(map(self._pairs.texts, range(len(self._pairs))))

    def _measure(self, outputs: dict[str, np.ndarray]) -> dict[str, Any]:
        """Returns the dev metrics of a model's outputs."""
        if "label" in outputs:
            indices = [self.export.classes.index(label) for label in outputs["label"]]
            outputs = outputs | {"class_index": np.array(indices)}
        return self.checkpoint.task.metrics(self._pairs, outputs)

    def _value(self, metrics: dict[str, Any] | None = None) -> float:
        """Returns the run's chosen metric, by default the export's. If undefined, it is 0."""
        return (metrics or self.metrics)[self.metric] or 0.0


def _signatures(export: Model) -> Mapping[str, Any]:
    return cast(TensorFlowRuntime, export.runtime).signatures


def _contract(model: Model) -> dict[str, Any]:
    """Returns what clients may rely on. A later version may add to it, but not change it."""
    contract = {
        "format": model.metadata.get("format", "savedmodel"),
        "task": model.task,
        "classes": list(model.classes),
        "positive label": getattr(model.calibrated_task, "positive_label", None),
    }
    if (match := model.metadata.get("match")) and match["cutoff"] is not None:
        contract["way to give no answer"] = "a cut-off"
    if not isinstance(model.runtime, TensorFlowRuntime):
        if match:
            contract["way to answer queries"] = "an FAQ"
        if model.embeds:
            contract["size of an embedding"] = model.embed([]).shape[1]
        return contract
    for name, signature in _signatures(model).items():
        tensors = signature.structured_input_signature[1] | signature.structured_outputs
        contract[f"{name} signature"] = ", ".join(
            f"{key} {tensor.dtype.name}{tensor.shape.as_list()}"
            for key, tensor in sorted(tensors.items())
        )
    return contract
