"""The loaded model that Python users and the stages score texts with."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from kmatch.errors import UserError
from kmatch.inference.cuts import TokenLimit, reporting_cuts
from kmatch.inference.runtime import Runtime
from kmatch.inference.sources import ModelSource
from kmatch.progress import steps
from kmatch.settings.matchers import MATCHERS, TransformerSettings
from kmatch.settings.stages import ThresholdSettings
from kmatch.storage.metadata import ModelMetadata
from kmatch.tables.in_memory import as_texts, text_pairs
from kmatch.tasks import Classification, task_from_dict
from kmatch.tokenization.vocabulary import SIDES

TEXTS_PER_CALL = 4096
QUERY, DOCUMENT = SIDES  # The sides of a pair, for which a model may have different prompts.


class Ranked(NamedTuple):
    """One candidate in a ranking.

    Attributes:
        position: Its index among the candidates as they were given, from 0.
        text: Its text.
        score: The model's score for the query and this candidate.

    Example:
        >>> [best] = kmatch.load("runs/faq").rank("When do you ship?", ["On Mondays."])
        >>> best.position, best.text
        (0, 'On Mondays.')
    """

    position: int
    text: str
    score: float


@dataclasses.dataclass(frozen=True)
class Encoded:
    """Texts that `Model.encode` has prepared for use in many pairs. Indexing selects rows."""

    texts: np.ndarray  # [texts] of strings
    embeddings: np.ndarray  # [texts, dim], where `dim` is 0 unless the model is a bi-encoder

    def __getitem__(self, rows: np.ndarray | slice) -> "Encoded":
        return Encoded(self.texts[rows], self.embeddings[rows])


class Model:
    """A model that scores pairs of raw texts. `kmatch.load` and `kmatch.train` return one.

    A pickled model holds its path and no weights. The copy loads from that path on its first use.

    Attributes:
        task: What it predicts: `"classification"`, `"ranking"` or `"regression"`.
        calibrated_task: The same as a `Task`, with the scale and threshold that were fitted on dev.
        classes: The names of the classes, or an empty tuple if it is no classifier.
        threshold: The lowest score that means a match, if training chose one.
        symmetric: Whether the order of a pair's texts makes no difference to its score.
        embeds: Whether it is a bi-encoder, and so has `embed`.
        blended: Whether its score includes signals of spelling and numbers.
        early_exit: Whether ranking with a `top_k` drops hopeless candidates early. It starts as
            true for a portable export that can. Set it to false to score every candidate.
        metadata: The contents of an export's `kmatch.json`, with the `dev_metrics`.

    Example:
        >>> model = kmatch.load("runs/faq")
        >>> model.task
        'ranking'
    """

    def __init__(self, source: ModelSource, metadata: ModelMetadata, runtime: Runtime) -> None:
        self.source, self.metadata = source, metadata
        self.calibrated_task = task = task_from_dict(metadata)
        self.task = task.name
        self.classes = task.classes if isinstance(task, Classification) else ()
        self.threshold: float | None = getattr(task, "threshold", None)
        self.symmetric = metadata["symmetric"]
        self.embeds = runtime.embeds
        self.blended = metadata.get("blended", False)
        self.early_exit = runtime.has_exits
        self._runtime: Runtime | None = runtime
        self._last_candidates: Encoded | None = None
        self._limit: TokenLimit | None = None

    @classmethod
    def load(cls, source: ModelSource, precision: str | None = None) -> Self:
        """Loads the model in `source`. The default precision is an export's own, or float32."""
        fixed = source.fixed_precision
        if fixed and precision not in (None, "auto", fixed):
            raise UserError(
                f"{source.path} was exported in {fixed}. For `precision={precision}`, "
                "use its run, or export that again."
            )
        _require_unforked()
        return cls(source, *source.open(precision or "float32"))

    def set_threshold(self, threshold: float) -> None:
        """Makes a two-class model label a pair as positive from this score up.

        Args:
            threshold: The lowest `score` that is a match. Scores and probabilities do not change.

        Raises:
            UserError: If the model does not have two classes.
        """
        ThresholdSettings(threshold=threshold)  # This checks the value.
        self.calibrated_task = self.calibrated_task.with_threshold(threshold)
        self.threshold = float(threshold)

    @property
    def path(self) -> Path:
        """The folder that the model was loaded from, or its name on the hub."""
        return self.source.path

    @property
    def runtime(self) -> Runtime:
        """What computes for this model. After unpickling, the first access loads it."""
        _require_unforked()
        if self._runtime is None:
            metadata, runtime = self.source.open(self.metadata["precision"])
            if metadata != self.metadata:
                raise UserError(f"{self.path} has changed since it was pickled. Load it again.")
            self._runtime = runtime
        return self._runtime

    @property
    def limit(self) -> TokenLimit:
        """Tells which texts or pairs are too long for the model to read whole."""
        if self._limit is None:
            prompts = self.metadata.get("prompts", ("", ""))
            self._limit = TokenLimit(self.runtime, self.embeds or self.is_cross_encoder, prompts)
        return self._limit

    def __getstate__(self) -> dict[str, Any]:
        # An error in unpickling would hang a process pool, so loading waits for the first use.
        return vars(self) | {"_runtime": None, "_last_candidates": None, "_limit": None}

    def __repr__(self) -> str:
        return f"<kmatch model: {self.metadata['matcher']} for {self.task}, from {self.path}>"

    def score(self, pairs: Any) -> np.ndarray:
        """Scores pairs of texts. One call with many pairs is much faster than many calls.

        Args:
            pairs: `(text_a, text_b)` tuples, dicts or a pandas DataFrame. In the last two, the
                texts are named as in training, or `text_a` and `text_b`.

        Returns:
            A `float32[pairs]` array, which is higher for a better match.

        Raises:
            UserError: If a pair does not have two texts, or a text is not a string.

        Example:
            >>> model = kmatch.load("runs/faq")
            >>> model.score([("I forgot my password", "Use the reset link.")]).shape
            (1,)
        """
        return self.outputs(pairs)["score"]

    def predict(self, pairs: Any) -> list[dict[str, Any]]:
        """Predicts for pairs of texts, as `kmatch predict` does for a file.

        Args:
            pairs: The pairs, in any form that `score` takes.

        Returns:
            A dict for each pair, with its `score`. A classifier adds `predicted_label`, and
            `probability_<class>` for each class.

        Example:
            >>> model = kmatch.load("runs/faq")
            >>> model.predict([{"text_a": "I forgot my password", "text_b": "Use the link."}])
            [{'score': ...}]
        """
        outputs = self.outputs(pairs)
        columns = [outputs["score"].tolist()]
        if self.classes:
            columns += [outputs["label"].tolist(), *outputs["probabilities"].T.tolist()]
        names = list(self.prediction_types)
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    @reporting_cuts()
    def rank(self, query: str, candidates: Iterable[str], top_k: int | None = None) -> list[Ranked]:
        """Ranks candidates for one query.

        A bi-encoder embeds the candidates again only if they differ from the last call's. With
        `early_exit`, a few of the last places may differ from a full ranking's, but no score does.

        Args:
            query: The text to find matches for.
            candidates: The texts to rank.
            top_k: How many of the best to return. By default, all are returned.

        Returns:
            `(position, text, score)` named tuples, best first. Equal scores keep their order.

        Raises:
            UserError: If the model is a classifier with no class that means a match.

        Example:
            >>> model = kmatch.load("runs/faq")
            >>> model.rank("I forgot my password", ["We ship daily.", "Use the link."], top_k=1)
            [Ranked(position=..., text=..., score=...)]
        """
        if not isinstance(query, str):
            raise UserError(f"`query` must be one text. Received: {type(query).__name__}.")
        if top_k is not None and top_k < 0:
            raise UserError(f"`top_k` must be at least 0. Received: {top_k}.")
        self.require_match_score()
        texts = as_texts(candidates, "candidates")
        if self.embeds:
            if (encoded := self._last_candidates) is None or encoded.texts.tolist() != texts:
                encoded = self._last_candidates = self.encode(texts, DOCUMENT)
            scores = self.score_encoded(self.encode([query])[np.zeros(len(texts), int)], encoded)
        else:
            scores = self.score_best(query, texts, top_k or len(texts))
        best_first = np.argsort(-scores, kind="stable")[:top_k].tolist()
        return [Ranked(at, texts[at], float(scores[at])) for at in best_first]

    def score_best(
        self, query: str, texts: list[str], top_k: int, bonus: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns each text's score, or -inf if early exit finds it far from the best `top_k`.

        With a `bonus` for each text, the best are those with the highest sum of it and the score.
        """
        if not (self.early_exit and self.runtime.has_exits and top_k < len(texts)):
            return self.score([(query, text) for text in texts])
        self.limit.note([query] * len(texts), texts)
        bonus = np.zeros(len(texts)) if bonus is None else bonus
        return self.runtime.score_best(query, texts, top_k, bonus)

    @reporting_cuts()
    def embed(self, texts: Iterable[str], side: str = QUERY) -> np.ndarray:
        """Embeds each text alone, which only a bi-encoder can do.

        Args:
            texts: The texts to embed.
            side: `"a"` for queries or `"b"` for documents. It matters only to a model that has a
                prompt for each.

        Returns:
            A `float32[texts, dim]` array.

        Raises:
            UserError: If the model is not a bi-encoder.

        Example:
            >>> len(kmatch.load("runs/encoder").embed(["We ship daily.", "Use the link."]))
            2
        """
        if not self.embeds:
            raise UserError(
                f"Only sbert embeds a text alone, and {self.path} is {self.metadata['matcher']}."
            )
        if side not in SIDES:
            raise UserError(f"`side` must be 'a' or 'b'. Received: {side!r}.")
        texts, parts = as_texts(texts, "texts"), []
        for rows in _batches(len(texts)):
            self.limit.note(self.limit.as_read(texts[rows], side))
            parts.append(self.runtime.embed(texts[rows], side))
        return np.concatenate(parts)

    def compare(self, embeddings_a: ArrayLike, embeddings_b: ArrayLike) -> np.ndarray:
        """Scores pairs from their texts' embeddings, row by row.

        Args:
            embeddings_a: The `[pairs, dim]` array that `embed` gave for the first texts.
            embeddings_b: The same for the second texts.

        Returns:
            The `float32[pairs]` array that `score` would give for the texts.

        Raises:
            UserError: If the model is blended, since its score then depends on the texts too.

        Example:
            >>> model = kmatch.load("runs/encoder")
            >>> queries, answers = model.embed(["Do you ship?"]), model.embed(["We ship daily."])
            >>> model.compare(queries, answers).shape
            (1,)
        """
        if self.blended:
            raise UserError(
                f"{self.path} also weighs the texts' spelling, which embeddings do not hold. Use "
                "score or rank, or train with `blend=False`."
            )
        a, b = np.asarray(embeddings_a, np.float32), np.asarray(embeddings_b, np.float32)
        return self.runtime.compare(a, b)["score"]

    @reporting_cuts()
    def outputs(self, pairs: Any) -> dict[str, np.ndarray]:
        """Returns TF Serving's outputs: `score`, and any `label` and `probabilities`."""
        text_a, text_b = text_pairs(pairs, self.metadata["columns"])
        parts = [self._score(text_a[rows], text_b[rows]) for rows in _batches(len(text_a))]
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        task = self.calibrated_task
        if isinstance(task, Classification) and task.threshold != self.metadata.get("threshold"):
            indices = task.by_threshold(outputs["score"])
            outputs["label"] = np.array(self.classes, object)[indices]
        return outputs

    def _score(self, text_a: list[str], text_b: list[str]) -> dict[str, np.ndarray]:
        if self.is_cross_encoder:
            self.limit.note(text_a, text_b)
        elif MATCHERS[self.metadata["matcher"]].has_network:
            as_read = self.limit.as_read
            self.limit.note(as_read(text_a, QUERY) + as_read(text_b, DOCUMENT))
        return self.runtime.score(text_a, text_b)

    def encode(self, texts: list[str], side: str = QUERY) -> Encoded:
        """Prepares texts for `score_encoded`. A bi-encoder embeds them now, and so only once."""
        embeddings = self.embed(texts, side) if self.embeds else np.empty((len(texts), 0), "f")
        return Encoded(np.array(texts, object), embeddings)

    def score_encoded(self, a: Encoded, b: Encoded) -> np.ndarray:
        """Returns the `float32[pairs]` scores of each row of `a` with the same row of `b`."""
        return self.outputs_encoded(a, b)["score"]

    def outputs_encoded(self, a: Encoded, b: Encoded) -> dict[str, np.ndarray]:
        """Returns all the outputs for each row of `a` with the same row of `b`."""
        if self.embeds and self.blended:
            return self.runtime.rescore(a.embeddings, b.embeddings, list(a.texts), list(b.texts))
        if self.embeds:
            return self.runtime.compare(a.embeddings, b.embeddings)
        return self.outputs(zip(a.texts, b.texts, strict=True))

    @property
    def prediction_types(self) -> dict[str, type]:
        """The keys of the dicts that `predict` returns, with the type of each value."""
        label = {"predicted_label": str} if self.classes else {}
        return {"score": float, **label, **{f"probability_{name}": float for name in self.classes}}

    @property
    def is_cross_encoder(self) -> bool:
        """Whether it is a transformer that reads both texts of a pair as one sequence."""
        settings = MATCHERS[self.metadata["matcher"]]
        return issubclass(settings, TransformerSettings) and not self.embeds

    @property
    def scores_by_cosine(self) -> bool:
        """Whether it is a bi-encoder whose score depends on nothing but the cosine."""
        return self.metadata["head"] == "cosine" and not self.blended

    def require_match_score(self) -> None:
        """Refuses a model whose score does not say how well two texts match."""
        if not self.calibrated_task.scores_a_match:
            raise UserError(
                "This model cannot rank, as none of its classes means a match. "
                "Train it with a `positive_label`."
            )


def _batches(count: int) -> Iterator[slice]:
    """Splits `count` rows into batches. No rows give one empty batch, which sets the shapes."""
    return steps(max(count, 1), TEXTS_PER_CALL, "Encoding")


@functools.cache
def _first_process() -> int:
    """Returns the id of the process that first ran a model. A forked child inherits the cache."""
    return os.getpid()


def _require_unforked() -> None:
    """Refuses to run after a fork, whose child would wait forever for the runtime's threads."""
    if _first_process() != os.getpid():
        raise UserError(
            "A model cannot run in a process that was forked after a model was loaded. Start "
            'workers with multiprocessing.get_context("spawn"), or score all the pairs in one '
            "call, which uses every core."
        )
