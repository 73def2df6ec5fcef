"""A trained model in use. A run and an export both score through their serving signatures."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401  Registers the tokenizer's ops.
from google.protobuf.message import DecodeError

from kmatch.artifacts import Run
from kmatch.data.in_memory import as_texts, text_pairs
from kmatch.errors import UserError
from kmatch.serving import versions

_TEXTS_A_CALL = 4096


class Ranked(NamedTuple):
    position: int  # Among the candidates as they were given, from 0.
    text: str
    score: float


class Model:
    """What `kmatch.load` and `kmatch.train` return.

    `pairs` are `(text_a, text_b)` tuples, or else dicts or a DataFrame in which the texts are named
    `text_a` and `text_b`, or as they were in training.
    """

    def __init__(self, path: Path, metadata: dict[str, Any], graph: Any) -> None:
        self.path = path
        self.metadata = metadata  # As in an export's `kmatch.json`.
        self.task: str = metadata["task"]
        self.classes: tuple[str, ...] = tuple(metadata.get("classes", ()))
        self.threshold: float | None = metadata.get("threshold")
        self.signatures: Mapping[str, Any] = graph.signatures
        self._graph = graph  # Owns the weights, which the signatures only refer to.
        self._last_candidates: tuple[list[str] | None, tf.Tensor] = (None, None)

    def __repr__(self) -> str:
        return f"<kmatch model: {self.metadata['matcher']} for {self.task}, from {self.path}>"

    def score(self, pairs: Any) -> np.ndarray:
        """`float32[pairs]`, higher for a better match."""
        return self.outputs(pairs)["score"]

    def predict(self, pairs: Any) -> list[dict[str, Any]]:
        """A dict a pair, with the keys of `prediction_types`."""
        outputs = self.outputs(pairs)
        columns = [outputs["score"].tolist()]
        if self.classes:
            columns += [outputs["label"].tolist(), *outputs["probabilities"].T.tolist()]
        names = list(self.prediction_types)
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    @property
    def prediction_types(self) -> dict[str, type]:
        label = {"predicted_label": str} if self.classes else {}
        return {"score": float, **label, **{f"probability_{name}": float for name in self.classes}}

    def rank(self, query: str, candidates: Iterable[str], top_k: int | None = None) -> list[Ranked]:
        """The candidates, best first. Those with equal scores keep their order."""
        if not isinstance(query, str):
            raise UserError(f"`query` must be one text. Received: {type(query).__name__}.")
        if top_k is not None and top_k < 0:
            raise UserError(f"`top_k` must be at least 0. Received: {top_k}.")
        if self.classes and self.metadata["positive_label"] is None:
            raise UserError(
                "This model cannot rank, as none of its classes means a match. "
                "Train it with a positive_label."
            )
        texts = as_texts(candidates, "candidates")
        if "compare" in self.signatures:
            scores = self._compare(query, texts)
        else:
            scores = self.score((query, text) for text in texts)
        best_first = np.argsort(-scores, kind="stable")[:top_k].tolist()
        return [Ranked(at, texts[at], float(scores[at])) for at in best_first]

    def _compare(self, query: str, candidates: list[str]) -> np.ndarray:
        """Keeps the candidates' embeddings, since the next query is likely to have the same."""
        known, vectors = self._last_candidates
        if candidates != known:
            vectors = tf.constant(self.embed(candidates))
            self._last_candidates = (list(candidates), vectors)
        repeated = tf.repeat(self.embed([query]), len(candidates), axis=0)
        return self.signatures["compare"](embedding_a=repeated, embedding_b=vectors)[
            "score"
        ].numpy()

    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """`float32[texts, dim]`, from an SBERT model."""
        if "embed" not in self.signatures:
            raise UserError(
                f"Only sbert embeds a text alone, and {self.path} is {self.metadata['matcher']}."
            )
        return self._call("embed", text=as_texts(texts, "texts"))["embedding"]

    def outputs(self, pairs: Any) -> dict[str, np.ndarray]:
        """What TF Serving returns: `score` and, for classification, `label` and `probabilities`."""
        text_a, text_b = text_pairs(pairs, self.metadata["columns"])
        outputs = self._call("serving_default", text_a=text_a, text_b=text_b)
        if self.classes:
            outputs["label"] = np.array([label.decode() for label in outputs["label"]], object)
        return outputs

    def _call(self, signature: str, **inputs: list[str]) -> dict[str, np.ndarray]:
        parts = []
        for start in range(0, max(*map(len, inputs.values()), 1), _TEXTS_A_CALL):
            rows = slice(start, start + _TEXTS_A_CALL)
            tensors = {name: _as_tensor(texts[rows]) for name, texts in inputs.items()}
            parts.append(self.signatures[signature](**tensors))
        return {name: np.concatenate([part[name].numpy() for part in parts]) for name in parts[0]}


def _as_tensor(texts: list[str]) -> tf.Tensor:
    # Half a surrogate pair is dropped, as the graph drops any bytes that are not UTF-8.
    return tf.constant([text.encode(errors="ignore") for text in texts], tf.string)


def load_run(run: Run, precision: str = "float32") -> Model:
    from kmatch.serving.graph import ServingGraph  # The matchers, which an export does not need.

    graph = ServingGraph(run, precision)
    return Model(run.root, graph.metadata, graph)


def load_version(version: Path) -> Model:
    metadata = versions.read_metadata(version)
    try:
        return Model(version, metadata, tf.saved_model.load(str(version)))
    except (OSError, IndexError, DecodeError, tf.errors.OpError) as error:
        raise UserError(f"{version} is damaged. Copy or export it again.") from error
