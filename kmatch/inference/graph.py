"""The TensorFlow graph from raw strings to scores, which exports and loaded runs both execute."""

from collections.abc import Callable
from typing import Any, cast

import keras
import tensorflow as tf
from keras import ops

from kmatch.data.batching import SCORING_TOKENS
from kmatch.data.buckets import recurring_sizes
from kmatch.data.packing import Texts, pack_pairs, pack_texts
from kmatch.errors import UserError
from kmatch.evaluation.checkpoint import Checkpoint
from kmatch.evaluation.unreadable import SUMMARY_SIZE, UnreadableRule
from kmatch.formats import records
from kmatch.inference.description import describe
from kmatch.inference.embedded_summaries import summaries_in, with_summaries
from kmatch.inference.tensorflow_runtime import TensorFlowRuntime
from kmatch.layers import SignalBlend
from kmatch.matchers import BiEncoder
from kmatch.signals.blend import CHARACTERS_PER_BATCH
from kmatch.tasks import Classification
from kmatch.tokenization import graph_spelling
from kmatch.tokenization.tokenizers import Ids, Tokenizer
from kmatch.tokenization.vocabulary import SIDES, sides_differ

Outputs = dict[str, tf.Tensor]
_SIZING = recurring_sizes(ops)


class ServingGraph:
    """Joins a tokenizer, a matcher and its task into TF Serving's signatures.

    Args:
        checkpoint: The matcher, its calibrated task and any blend.
        tokenizer: The tokenizer that the matcher was trained with.
        columns: The names that the training file gave to `text_a` and `text_b`.

    Attributes:
        signatures: `serving_default`, and for a bi-encoder also `embed` and `compare`. If its score
            is blended, `rescore` takes the place of `compare`. A model of records adds `records`,
            and one whose two sides have different prompts adds `embed_b`.
        module: The object to save. It owns every variable and table that the signatures read.
        runtime: Calls the signatures for a `Model`.
    """

    def __init__(
        self, checkpoint: Checkpoint, tokenizer: Tokenizer, columns: dict[str, str]
    ) -> None:
        self.matcher, self.task, _, self.blend = checkpoint
        self.tokenizer, vocabulary = tokenizer, tokenizer.vocabulary
        self.unreadable = UnreadableRule.of(vocabulary, self.task)
        self.metadata = describe(checkpoint, vocabulary, columns)
        bi_encoder = self.matcher.as_bi_encoder()
        self._sides_differ = sides_differ(vocabulary.prompts)
        # The matcher itself is not attached, or its layers would be saved beside its weights.
        self.module = tf.Module()
        self.module.tokenizer = tokenizer
        self._blend_layer = SignalBlend.of(self.blend) if self.blend else None
        weights = self.matcher.weights + (self._blend_layer.weights if self._blend_layer else [])
        self.module.weights = [weight.value for weight in weights]
        self.signatures = {"serving_default": signature(self._score, "text_a", "text_b")}
        self._record_sizes = [len(records.names_of(columns[side])) for side in ("text_a", "text_b")]
        if max(self._record_sizes) > 1:
            inputs = records.input_names(columns)
            self.signatures["records"] = signature(self._score_records, *inputs)
        if bi_encoder:
            self.signatures["embed"] = signature(lambda text: self._embed(text, "a"), "text")
            if self._sides_differ:
                self.signatures["embed_b"] = signature(lambda text: self._embed(text, "b"), "text")
            names = ["embedding_a", "embedding_b", *(["text_a", "text_b"] if self.blend else [])]
            # A blend needs the texts too, so its signature has another name than `compare`.
            self.signatures["rescore" if self.blend else "compare"] = signature(
                self._rescore if self.blend else self._compare, *names, dim=bi_encoder.feature_dim
            )
        self.runtime = TensorFlowRuntime(self.signatures, self.module)

    def _score(self, text_a: tf.Tensor, text_b: tf.Tensor) -> Outputs:
        def logits_and_summaries(a: Texts, b: Texts) -> tf.Tensor:
            outputs = self.matcher(pack_pairs(ops, a, b, self.matcher.framing, _SIZING))
            return tf.concat(
                [outputs["logits"], self._summary(a, "a"), self._summary(b, "b")], axis=1
            )

        message = "text_a and text_b must hold the same number of texts."
        with tf.control_dependencies([tf.Assert(tf.size(text_a) == tf.size(text_b), [message])]):
            texts = [tf.identity(text_a), tf.identity(text_b)]
        if encoder := self.matcher.as_bi_encoder():
            if self._sides_differ:
                vectors, summaries = zip(*map(self._encode, texts, SIDES), strict=True)
            else:
                vectors, summaries = (
                    tf.split(v, 2) for v in self._encode(tf.concat(texts, 0), "a")
                )
            return self._outputs(encoder.compare(*vectors), list(summaries), texts)
        sizes = [self.matcher.num_outputs, SUMMARY_SIZE, SUMMARY_SIZE]
        results = _map_tokens(logits_and_summaries, list(map(self.tokenizer, texts)), sum(sizes))
        logits, *summaries = tf.split(results, sizes, axis=1)
        return self._outputs(logits, [tf.cast(each, tf.int32) for each in summaries], texts)

    def _score_records(self, *cells: tf.Tensor) -> Outputs:
        first = self._record_sizes[0]
        return self._score(*map(graph_spelling.joined, (cells[:first], cells[first:])))

    def _embed(self, text: tf.Tensor, side: str) -> Outputs:
        return {"embedding": with_summaries(ops, *self._encode(text, side))}

    def _compare(self, embedding_a: tf.Tensor, embedding_b: tf.Tensor) -> Outputs:
        return self._rescore(embedding_a, embedding_b, None, None)

    def _rescore(
        self, embedding_a: tf.Tensor, embedding_b: tf.Tensor, text_a: tf.Tensor, text_b: tf.Tensor
    ) -> Outputs:
        logits = cast(BiEncoder, self.matcher).compare(embedding_a, embedding_b)
        summaries = [summaries_in(ops, embedding_a), summaries_in(ops, embedding_b)]
        return self._outputs(logits, summaries, [text_a, text_b])

    def _encode(self, text: tf.Tensor, side: str) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns a bi-encoder's `[texts, dim]` embeddings, and the unreadable rule's summaries."""
        encoder = cast(BiEncoder, self.matcher)

        def encode(texts: Texts) -> tf.Tensor:
            [vectors] = encoder.embed(pack_texts(ops, [texts], encoder.framing, _SIZING))
            return tf.concat([vectors, self._summary(texts, side)], axis=1)

        dim = encoder.feature_dim
        distinct, places = tf.unique(text)  # A query is repeated for each of its candidates.
        ids = self.tokenizer(self.tokenizer.prompted(distinct, side))
        encoded = tf.gather(_map_tokens(encode, [ids], dim + SUMMARY_SIZE), places)
        return encoded[:, :dim], tf.cast(encoded[:, dim:], tf.int32)

    def _summary(self, texts: Texts, side: str) -> tf.Tensor:
        return tf.cast(self.unreadable.summarize(ops, texts, side), tf.float32)

    def _outputs(
        self, logits: tf.Tensor, summaries: list[tf.Tensor], texts: list[tf.Tensor]
    ) -> Outputs:
        """Takes the network's logits through any blend, the unreadable rule and the task."""
        if self.blend and self._blend_layer:
            logits = _blended(self._blend_layer, logits, texts, self.blend.columns)
        outputs = self.task.outputs(self.unreadable.apply(ops, logits, *summaries), ops)
        if isinstance(self.task, Classification):
            outputs["label"] = tf.gather(list(self.task.classes), outputs.pop("class_index"))
        return outputs


def require_tensorflow_backend() -> None:
    """Refuses any other Keras backend, since the graph tokenizes with TensorFlow's ops."""
    if keras.backend.backend() != "tensorflow":
        raise UserError("Scoring raw texts needs TensorFlow. Set KERAS_BACKEND=tensorflow.")


def signature(function: Callable[..., Outputs], *names: str, dim: int | None = None) -> Any:
    """Makes `function` a signature. An embedding is `dim` floats, and any other input a string."""
    inputs = [
        tf.TensorSpec([None, dim], tf.float32, name)
        if dim and name.startswith("embedding")
        else tf.TensorSpec([None], tf.string, name)
        for name in names
    ]
    return tf.function(function, input_signature=inputs, autograph=False)


def _blended(
    layer: SignalBlend, logits: tf.Tensor, texts: list[tf.Tensor], columns: int
) -> tf.Tensor:
    """Blends each pair's logits with the signals of its two texts."""
    starts = list(map(graph_spelling.readable_start, texts))

    def blend(rows: tf.Tensor) -> tf.Tensor:
        both = tf.concat([tf.gather(side, rows) for side in starts], 0)
        cells = list(graph_spelling.spell_cells(both, columns)) if columns else None
        return layer(tf.gather(logits, rows), list(graph_spelling.spell(both)), cells)

    lengths = tf.maximum(*map(tf.strings.length, starts))
    return _map_by_length(blend, lengths, CHARACTERS_PER_BATCH, logits.shape[1])


def _map_tokens(function: Callable[..., tf.Tensor], sides: list[Ids], dim: int) -> tf.Tensor:
    """Applies `function` to each side's padded tokens, a batch at a time."""

    def of_rows(rows: tf.Tensor) -> tf.Tensor:
        return function(*(_padded(side, rows) for side in sides))

    lengths = tf.cast(sum(token_ids.row_lengths() for token_ids, _ in sides), tf.int32)
    return _map_by_length(of_rows, lengths, SCORING_TOKENS, dim)


def _map_by_length(
    function: Callable[[tf.Tensor], tf.Tensor], lengths: tf.Tensor, batch_length: int, dim: int
) -> tf.Tensor:
    """Applies `function` to batches of rows of similar length. Returns `[rows, dim]`, in order.

    A request of any size therefore takes bounded memory, and a long text slows few others.
    """
    longest_first = tf.argsort(lengths, direction="DESCENDING", stable=True)

    def next_batch(start: tf.Tensor, done: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        end = start + 1 + batch_length // (1 + lengths[longest_first[start]])
        result = function(longest_first[start:end])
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
