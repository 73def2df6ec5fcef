"""The checks that a new version must pass before it appears, since TF Serving serves it at once."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import tensorflow as tf

from kmatch.data.pairs import Pairs
from kmatch.data.tokens import Tokens
from kmatch.errors import UserError
from kmatch.evaluation.scoring import Scorer, served_logits
from kmatch.inference.graph import ServingGraph
from kmatch.inference.model import Model
from kmatch.inference.sources import SavedModelSource
from kmatch.inference.tensorflow_runtime import TensorFlowRuntime
from kmatch.matchers.saving import load_matcher
from kmatch.search.faq import FAQ
from kmatch.settings.stages import ExportSettings
from kmatch.storage.faqs import KeptFAQ
from kmatch.storage.run import Run
from kmatch.tasks import metric_of

# An export's score may differ from the checkpoint's by this share of its size, or of 1.
SCORE_TOLERANCES = {"float32": 1e-4, "mixed_bfloat16": 0.05}
BFLOAT16_METRIC_TOLERANCE = 0.003
_LARGEST_LOGIT = 1000  # Sound models stay under 100.
_MATCH_QUERIES = 16
_REMEDY = "Pass another `export_dir`, or `force=True` to put it live anyway."

log = logging.getLogger(__name__)


class DevCheck:
    """Checks a reloaded `export` of `graph` by scoring the raw texts of the run's dev split."""

    def __init__(self, run: Run, graph: ServingGraph, export: Model) -> None:
        self.run, self.graph, self.export = run, graph, export
        self.precision = export.metadata["precision"]
        self.metric = metric_of(run)
        self._pairs = Pairs.open(run.pairs_of("dev"))
        self._tokens = Tokens.open(run.tokens_of("dev"))
        self._outputs = self._outputs_of(export)
        self.metrics = self._measure(self._outputs)

    def require_all(self, faq: FAQ | None, newest: Path | None, settings: ExportSettings) -> None:
        """Runs every check that applies. `force` skips those of quality and compatibility."""
        self.require_checkpoint_scores()
        if faq:
            self.require_ranks_as(faq)
        if not settings.force:
            self.require_float32_quality()
            if newest:
                self.require_fit_to_replace(newest, settings.tolerance)

    def require_checkpoint_scores(self) -> None:
        """Refuses a diverged model, or an export whose scores differ from those of `evaluate`."""
        logits = Scorer(self.graph.matcher).logits(self._tokens)
        if not (largest := np.abs(logits).max()) <= _LARGEST_LOGIT:
            raise UserError(
                f"Not exported: training diverged, and the model's logits reach {largest:.2g} on "
                "dev. Train it again with a lower `learning_rate`."
            )
        expected = self._as_served(logits)["score"]
        gap = np.abs(self._outputs["score"] - expected).max()
        if not self._are_close(self._outputs["score"], expected).all():
            raise UserError(
                f"Not exported: on dev, the SavedModel's scores are up to {gap:.2g} from the "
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
        expected = np.zeros((len(queries), faq.top_k))
        for row, (_, ranked) in zip(expected, faq.answers(queries), strict=True):
            row[: len(ranked)] = [each.score for each in ranked]
        outputs = _signatures(self.export)["match"](query=tf.constant(queries))
        served = np.where(outputs["ids"].numpy() < 0, 0, outputs["scores"].numpy())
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

    def require_float32_quality(self) -> None:
        """Refuses a bfloat16 export whose dev metric is not close to that of float32."""
        if self.precision == "float32":
            return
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
            live = Model.load(SavedModelSource(version))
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
        graph = self.graph
        logits = served_logits(logits, self._pairs, self._tokens, graph.blend, graph.unreadable)
        return graph.task.outputs(logits)

    def _outputs_of(self, model: Model) -> dict[str, np.ndarray]:
        return model.outputs(map(self._pairs.texts, range(len(self._pairs))))

    def _measure(self, outputs: dict[str, np.ndarray]) -> dict[str, Any]:
        """Returns the dev metrics of a model's outputs."""
        if "label" in outputs:
            indices = [self.export.classes.index(label) for label in outputs["label"]]
            outputs = outputs | {"class_index": np.array(indices)}
        return self.graph.task.metrics(self._pairs, outputs)

    def _value(self, metrics: dict[str, Any] | None = None) -> float:
        """Returns the run's chosen metric, by default the export's. If undefined, it is 0."""
        return (metrics or self.metrics)[self.metric] or 0.0


def _signatures(export: Model) -> Mapping[str, Any]:
    return cast(TensorFlowRuntime, export.runtime).signatures


def _contract(model: Model) -> dict[str, Any]:
    """Returns what clients may rely on. A later version may add to it, but not change it."""
    contract = {
        "task": model.task,
        "classes": list(model.classes),
        "positive label": getattr(model.calibrated_task, "positive_label", None),
    }
    if (match := model.metadata.get("match")) and match["cutoff"] is not None:
        contract["way to give no answer"] = "a cut-off"
    for name, signature in _signatures(model).items():
        tensors = signature.structured_input_signature[1] | signature.structured_outputs
        contract[f"{name} signature"] = ", ".join(
            f"{key} {tensor.dtype.name}{tensor.shape.as_list()}"
            for key, tensor in sorted(tensors.items())
        )
    return contract
