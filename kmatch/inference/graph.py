"""The TensorFlow graph from raw strings to scores, which exports and loaded runs both execute."""

from collections.abc import Callable
from typing import Any, Self, cast

import keras
import tensorflow as tf
from keras import ops

from kmatch.data.batching import SCORING_TOKENS
from kmatch.data.buckets import recurring_sizes
from kmatch.data.packing import Texts, pack_pairs, pack_texts
from kmatch.errors import UserError
from kmatch.evaluation.checkpoint import Checkpoint, open_best
from kmatch.evaluation.unreadable import UnreadableRule
from kmatch.inference.embedded_summaries import summaries_in, with_summaries
from kmatch.inference.sources import RunSource
from kmatch.inference.tensorflow_runtime import TensorFlowRuntime
from kmatch.matchers import BiEncoder
from kmatch.storage.artifacts import FORMAT_VERSION
from kmatch.storage.metadata import ModelMetadata
from kmatch.storage.results import fractions
from kmatch.tasks import Classification
from kmatch.tokenization.token_files import load_tokenizer
from kmatch.tokenization.tokenizers import Ids, Tokenizer

Outputs = dict[str, tf.Tensor]
_SIZING = recurring_sizes(ops)


class ServingGraph:
    """Joins a tokenizer, a matcher and its task into TF Serving's signatures.

    Args:
        checkpoint: The matcher and its calibrated task.
        tokenizer: The tokenizer that the matcher was trained with.
        columns: The names that the training file gave to `text_a` and `text_b`.

    Attributes:
        signatures: `serving_default`, and for a bi-encoder also `embed` and `compare`.
        module: The object to save. It owns every variable and table that the signatures read.
        runtime: Calls the signatures for a `Model`.
    """

    def __init__(
        self, checkpoint: Checkpoint, tokenizer: Tokenizer, columns: dict[str, str]
    ) -> None:
        self.matcher, self.task, notes = checkpoint
        self.tokenizer, vocabulary = tokenizer, tokenizer.vocabulary
        self.unreadable = UnreadableRule.of(vocabulary, self.task)
        bi_encoder = self.matcher.bi_encoder
        head = bi_encoder.head if bi_encoder else None
        metadata = {
            "format_version": FORMAT_VERSION,
            **self.task.to_dict(),
            "matcher": notes["matcher"],
            "step": notes["step"],
            "precision": self.matcher.dtype_policy.name,
            "symmetric": self.matcher.symmetric or head == "cosine",
            "head": head,
            # The words tokenizer has no such id, since it tells unknown words apart.
            "unknown_id": None if vocabulary.kind == "words" else vocabulary.unknown_id,
            "columns": columns,
            "dev_metrics": fractions(notes["dev"]),
        }
        self.metadata = cast(ModelMetadata, metadata)
        # The matcher itself is not attached, or its layers would be saved beside its weights.
        self.module = tf.Module()
        self.module.tokenizer = tokenizer
        self.module.weights = [weight.value for weight in self.matcher.weights]
        self.signatures = {"serving_default": signature(self._score, "text_a", "text_b")}
        if bi_encoder:
            self.signatures["embed"] = signature(self._embed, "text")
            self.signatures["compare"] = signature(
                self._compare, "embedding_a", "embedding_b", dim=bi_encoder.feature_dim
            )
        self.runtime = TensorFlowRuntime(self.signatures, self.module)

    @classmethod
    def of_run(cls, source: RunSource, precision: str = "float32") -> Self:
        """Builds the graph of a run's best checkpoint."""
        require_tensorflow_backend()
        run = source.run
        return cls(open_best(run, precision), load_tokenizer(run.tokens), source.training_columns())

    def _score(self, text_a: tf.Tensor, text_b: tf.Tensor) -> Outputs:
        def logits(a: Texts, b: Texts) -> tf.Tensor:
            outputs = self.matcher(pack_pairs(ops, a, b, self.matcher.framing, _SIZING))
            summaries = (self.unreadable.summarize(ops, side) for side in (a, b))
            return self.unreadable.apply(ops, outputs["logits"], *summaries)

        message = "text_a and text_b must hold the same number of texts."
        with tf.control_dependencies([tf.Assert(tf.size(text_a) == tf.size(text_b), [message])]):
            texts = [tf.identity(text_a), tf.identity(text_b)]
        if self.matcher.bi_encoder:
            vectors, summaries = self._encode(tf.concat(texts, 0))
            return self._score_encoded(tf.split(vectors, 2), tf.split(summaries, 2))
        sides = list(map(self.tokenizer, texts))
        return self._outputs(_map_by_length(logits, sides, self.matcher.num_outputs))

    def _embed(self, text: tf.Tensor) -> Outputs:
        return {"embedding": with_summaries(*self._encode(text))}

    def _compare(self, embedding_a: tf.Tensor, embedding_b: tf.Tensor) -> Outputs:
        vectors = [embedding_a, embedding_b]
        return self._score_encoded(vectors, list(map(summaries_in, vectors)))

    def _encode(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns a bi-encoder's `[texts, dim]` embeddings, and the unreadable rule's summaries."""
        encoder = cast(BiEncoder, self.matcher)

        def encode(texts: Texts) -> tf.Tensor:
            [vectors] = encoder.embed(pack_texts(ops, [texts], encoder.framing, _SIZING))
            summaries = self.unreadable.summarize(ops, texts)
            return tf.concat([vectors, tf.cast(summaries, tf.float32)], axis=1)

        dim = encoder.feature_dim
        distinct, places = tf.unique(text)  # A query is repeated for each of its candidates.
        encoded = tf.gather(_map_by_length(encode, [self.tokenizer(distinct)], dim + 3), places)
        return encoded[:, :dim], tf.cast(encoded[:, dim:], tf.int32)

    def _score_encoded(self, vectors: list[tf.Tensor], summaries: list[tf.Tensor]) -> Outputs:
        """Scores pairs from what `_encode` gave for each of their two sides."""
        logits = cast(BiEncoder, self.matcher).compare(*vectors)
        return self._outputs(self.unreadable.apply(ops, logits, *summaries))

    def _outputs(self, logits: tf.Tensor) -> Outputs:
        outputs = self.task.outputs(logits, ops)
        if isinstance(self.task, Classification):
            outputs["label"] = tf.gather(list(self.task.classes), outputs.pop("class_index"))
        return outputs


def require_tensorflow_backend() -> None:
    """Refuses any other Keras backend, since the graph tokenizes with TensorFlow's ops."""
    if keras.backend.backend() != "tensorflow":
        raise UserError("Scoring raw texts needs TensorFlow. Set KERAS_BACKEND=tensorflow.")


def signature(function: Callable[..., Outputs], *names: str, dim: int | None = None) -> Any:
    """Makes `function` a signature whose inputs are batches of strings, or of `dim` floats."""
    shape, dtype = ([None, dim], tf.float32) if dim else ([None], tf.string)
    inputs = [tf.TensorSpec(shape, dtype, name) for name in names]
    return tf.function(function, input_signature=inputs, autograph=False)


def _map_by_length(function: Callable[..., tf.Tensor], sides: list[Ids], dim: int) -> tf.Tensor:
    """Applies `function` to batches of similar length. Returns `[rows, dim]` in the rows' order.

    A request of any size therefore takes bounded memory, and a long text slows few others.
    """
    lengths = tf.cast(sum(token_ids.row_lengths() for token_ids, _ in sides), tf.int32)
    longest_first = tf.argsort(lengths, direction="DESCENDING", stable=True)

    def next_batch(start: tf.Tensor, done: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        end = start + 1 + SCORING_TOKENS // (1 + lengths[longest_first[start]])
        result = function(*(_padded(side, longest_first[start:end]) for side in sides))
        return end, tf.concat([done, tf.cast(result, tf.float32)], axis=0)

    _, results = tf.while_loop(
        lambda start, _: start < tf.size(lengths),
        next_batch,
        (tf.constant(0), tf.zeros([0, dim])),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, dim])),
        parallel_iterations=1,
    )
    return tf.gather(results, tf.math.invert_permutation(longest_first))


def _padded(side: Ids, rows: tf.Tensor) -> Texts:
    """Returns the given rows of one side, padded to the longest of them."""
    token_ids, word_ids = (tf.gather(ids, rows) for ids in side)
    lengths = tf.cast(token_ids.row_lengths(), tf.int32)
    return Texts(token_ids.to_tensor(), word_ids.to_tensor(), lengths)
