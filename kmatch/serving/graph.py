"""The graph from raw strings to scores, which both an export and a loaded run execute."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from keras import ops

from kmatch.artifacts import Run
from kmatch.data.batching import SCORING_TOKENS
from kmatch.data.packing import Texts, pack_pairs, pack_texts
from kmatch.data.tokenizers import Ids, Tokenizer
from kmatch.data.tokenizing import load_tokenizer
from kmatch.evaluation.tasks import Classification, Task, task_from_dict
from kmatch.matchers import SBERT, Matcher
from kmatch.matchers.saving import load_matcher, read_notes

Outputs = dict[str, tf.Tensor]


class ServingGraph:
    """`signatures` are ready for TF Serving, and `module` holds all that they read."""

    def __init__(self, tokenizer: Tokenizer, matcher: Matcher, task: Task) -> None:
        self.tokenizer, self.matcher, self.task = tokenizer, matcher, task
        # The matcher itself is not attached, or its layers would be saved beside its weights.
        self.module = tf.Module()
        self.module.tokenizer = tokenizer
        self.module.weights = [weight.value for weight in matcher.weights]
        self.signatures = {"serving_default": _on_strings(self._score, "text_a", "text_b")}
        if isinstance(matcher, SBERT):
            self.signatures["embed"] = _on_strings(self._embed, "text")

    @classmethod
    def of_run(cls, run: Run, precision: str = "float32") -> "ServingGraph":
        task = task_from_dict(read_notes(run.best_checkpoint)["task"])
        return cls(load_tokenizer(run.tokens), load_matcher(run.best_checkpoint, precision), task)

    def _score(self, text_a: tf.Tensor, text_b: tf.Tensor) -> Outputs:
        def logits(a: Texts, b: Texts) -> tf.Tensor:
            return self.matcher(pack_pairs(ops, a, b, self.matcher.framing))["logits"]

        message = "text_a and text_b must hold the same number of texts."
        with tf.control_dependencies([tf.Assert(tf.size(text_a) == tf.size(text_b), [message])]):
            sides = [self.tokenizer(tf.identity(texts)) for texts in (text_a, text_b)]
        outputs = self.task.outputs(_by_length(logits, sides, self.matcher.num_outputs))
        if isinstance(self.task, Classification):
            outputs["label"] = tf.gather(list(self.task.classes), outputs.pop("class_index"))
        return outputs

    def _embed(self, text: tf.Tensor) -> Outputs:
        def embeddings(texts: Texts) -> tf.Tensor:
            return self.matcher.embed(pack_texts(ops, [texts], self.matcher.framing))[0]

        sides = [self.tokenizer(text)]
        return {"embedding": _by_length(embeddings, sides, self.matcher.feature_dim)}


def _on_strings(function: Callable[..., Outputs], *names: str) -> Any:
    inputs = [tf.TensorSpec([None], tf.string, name) for name in names]
    return tf.function(function, input_signature=inputs, autograph=False)


def _by_length(function: Callable[..., tf.Tensor], sides: list[Ids], dim: int) -> tf.Tensor:
    """Applies `function` to batches of like length. Returns `[rows, dim]` in the rows' order.

    So a request of any size takes bounded memory, and a long text slows few others.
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
    token_ids, word_ids = (tf.gather(ids, rows) for ids in side)
    lengths = tf.cast(token_ids.row_lengths(), tf.int32)
    return Texts(token_ids.to_tensor(), word_ids.to_tensor(), lengths)
