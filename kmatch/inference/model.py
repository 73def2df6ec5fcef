"""A model in use. Wherever it came from, it scores through its serving signatures."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401  Registers the tokenizer's ops.
from google.protobuf.message import DecodeError

from kmatch.backbones.hub import hub_name
from kmatch.errors import UserError
from kmatch.inference.ranked import Ranked
from kmatch.inference.sources import ModelSource, Pretrained
from kmatch.progress import steps
from kmatch.storage import exports
from kmatch.storage.run import Run
from kmatch.tables.in_memory import as_texts, text_pairs

_TEXTS_A_CALL = 4096


class Model:
    """What `kmatch.load` and `kmatch.train` return.

    `pairs` are `(text_a, text_b)` tuples, or else dicts or a DataFrame in which the texts are named
    `text_a` and `text_b`, or as they were in training.

    A pickled model holds its path and no weights. The copy loads from that path on its first use.
    """

    def __init__(self, source: ModelSource, metadata: dict[str, Any], graph: Any) -> None:
        self.source = source
        self.metadata = metadata  # As in an export's `kmatch.json`.
        self.task: str = metadata["task"]
        self.classes: tuple[str, ...] = tuple(metadata.get("classes", ()))
        self.threshold: float | None = metadata.get("threshold")
        self.symmetric: bool = metadata.get("symmetric", False)
        self._loaded_graph = graph
        self.embeds = "embed" in self.signatures
        self._last_candidates: tuple[list[str] | None, tf.Tensor] = (None, None)

    @property
    def signatures(self) -> Mapping[str, Any]:
        return self._graph().signatures

    @property
    def module(self) -> Any:
        """Owns the tokenizer and the weights, which the signatures only refer to."""
        graph = self._graph()
        return getattr(graph, "module", graph)

    def __getstate__(self) -> dict[str, Any]:
        # An error in unpickling would hang a process pool, so loading waits for the first use.
        return vars(self) | {"_loaded_graph": None, "_last_candidates": (None, None)}

    def _graph(self) -> Any:
        _require_unforked()
        if self._loaded_graph is None:
            if isinstance(self.source, Path):
                loaded = load_version(self.source)
            else:
                loaded = load_graph(self.source, self.metadata["precision"])
            if loaded.metadata != self.metadata:
                raise UserError(f"{self.path} has changed since it was pickled. Load it again.")
            self._loaded_graph = loaded._graph()
        return self._loaded_graph

    @property
    def path(self) -> Path:
        if isinstance(self.source, Pretrained):
            return Path(hub_name(self.source.name))
        return self.source.root if isinstance(self.source, Run) else self.source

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
        self.require_match_score()
        texts = as_texts(candidates, "candidates")
        if self.embeds:
            scores = self._score_embedded(query, texts)
        else:
            scores = self.score((query, text) for text in texts)
        best_first = np.argsort(-scores, kind="stable")[:top_k].tolist()
        return [Ranked(at, texts[at], float(scores[at])) for at in best_first]

    def require_match_score(self) -> None:
        if self.classes and self.metadata["positive_label"] is None:
            raise UserError(
                "This model cannot rank, as none of its classes means a match. "
                "Train it with a positive_label."
            )

    def _score_embedded(self, query: str, candidates: list[str]) -> np.ndarray:
        """Keeps the candidates' embeddings, since the next query is likely to have the same."""
        known, vectors = self._last_candidates
        if candidates != known:
            vectors = tf.constant(self.embed(candidates))
            self._last_candidates = (list(candidates), vectors)
        return self.compare(tf.repeat(self.embed([query]), len(candidates), axis=0), vectors)

    def compare(self, embeddings_a: Any, embeddings_b: Any) -> np.ndarray:
        """The scores of the pairs whose texts `embed` gave these rows."""
        compare = self.signatures["compare"]
        a, b = (tf.convert_to_tensor(each, tf.float32) for each in (embeddings_a, embeddings_b))
        return compare(embedding_a=a, embedding_b=b)["score"].numpy()

    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """`float32[texts, dim]`, from an SBERT model."""
        if not self.embeds:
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

    def can_read(self, texts: list[str]) -> np.ndarray:
        """`bool[texts]`: whether the tokenizer knows at least half of a text's tokens."""
        readable, unknown_id = np.ones(len(texts), bool), self.metadata.get("unknown_id")
        for rows in steps(len(texts), _TEXTS_A_CALL, "Reading") if unknown_id is not None else ():
            token_ids, _, _ = self.module.tokenizer.tokenize(_as_tensor(texts[rows]))
            ends = token_ids.row_splits.numpy()
            unknown = np.append(0, np.cumsum(token_ids.values.numpy() == unknown_id))[ends]
            readable[rows] = 2 * np.diff(unknown) <= np.diff(ends)
        return readable

    def _call(self, signature: str, **inputs: list[str]) -> dict[str, np.ndarray]:
        function, parts = self.signatures[signature], []
        for rows in steps(max(*map(len, inputs.values()), 1), _TEXTS_A_CALL, "Encoding"):
            tensors = {name: _as_tensor(texts[rows]) for name, texts in inputs.items()}
            parts.append(function(**tensors))
        return {name: np.concatenate([part[name].numpy() for part in parts]) for name in parts[0]}


@functools.cache
def _first_process() -> int:
    """Returns the id of the process that first ran a model. A forked child inherits the cache."""
    return os.getpid()


def _require_unforked() -> None:
    """A fork copies none of TensorFlow's threads, so the child would wait for them forever."""
    if _first_process() != os.getpid():
        raise UserError(
            "TensorFlow cannot run in a process that was forked after a model was loaded. Start "
            'workers with multiprocessing.get_context("spawn"), or score all the pairs in one '
            "call, which uses every core."
        )


def _as_tensor(texts: list[str]) -> tf.Tensor:
    # Half a surrogate pair is dropped, as the graph drops any bytes that are not UTF-8.
    return tf.constant([text.encode(errors="ignore") for text in texts], tf.string)


def load_graph(source: Run | Pretrained, precision: str = "float32") -> Model:
    from kmatch.inference.graph import ServingGraph  # The matchers, which an export does not need.

    _require_unforked()
    graph = ServingGraph(source, precision)
    return Model(source, graph.metadata, graph)


def load_version(version: Path) -> Model:
    _require_unforked()
    metadata = exports.read_metadata(version)
    try:
        return Model(version, metadata, tf.saved_model.load(str(version)))
    except (OSError, IndexError, DecodeError, tf.errors.OpError) as error:
        raise UserError(f"{version} is damaged. Copy or export it again.") from error
