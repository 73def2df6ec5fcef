"""The `match` signature, which holds an FAQ inside the graph and ranks it as `FAQ` does."""

from typing import Any, cast

import numpy as np
import tensorflow as tf

from kmatch.errors import UserError
from kmatch.indexes import bm25, vectors
from kmatch.inference.graph import Outputs, ServingGraph, signature
from kmatch.inference.tensorflow_runtime import TensorFlowRuntime, as_tensor
from kmatch.search.faq import FAQ
from kmatch.search.padding import NO_ID, NO_SCORE
from kmatch.search.pooling import MOST_DILUTION
from kmatch.settings.search import BM25
from kmatch.tokenization import tokenizers
from kmatch.tokenization.graph_spelling import words
from kmatch.tokenization.normalization import strip, utf8_start

MOST_CANDIDATES = vectors.MOST_EXACT_VECTORS  # A graph has no approximate search for more.


def add_match(graph: ServingGraph, faq: FAQ, answers: list[str] | None) -> None:
    """Adds the `match` signature to `graph`, which must be that of `faq.model`.

    `answers` has a text for each candidate, which the signature returns beside it.
    """
    if len(faq.candidates) > MOST_CANDIDATES:
        raise UserError(
            f"An export holds at most {MOST_CANDIDATES:,} candidates, and `candidates_file` has "
            f"{len(faq.candidates):,}. Shortlist outside the server, or use rank."
        )
    match = _Match(faq, answers)
    graph.module.faq = match.saved
    graph.signatures["match"] = signature(match.__call__, "query")


class _Match:
    """Computes the signature. `saved` holds the variables and tables to save with it."""

    def __init__(self, faq: FAQ, answers: list[str] | None) -> None:
        self.faq, encoder = faq, faq.shortlist.encoder
        self.model = cast(TensorFlowRuntime, faq.model.runtime)
        self.encoder = cast(TensorFlowRuntime, encoder.runtime) if encoder else None
        # A blank row points one past the last text, where `_rank` leaves a score of -inf.
        arrays: dict[str, Any] = {"texts": as_tensor([*faq.distinct, ""])}
        arrays |= {"text_of_row": faq.text_of_row, "groups": faq.groups.astype(np.int32)}
        if answers is not None:
            arrays["answers"] = as_tensor(answers)
        if faq.is_pooled:
            arrays |= {"own": faq.pool.own, "pooled": faq.pool.pooled}
        elif self.model.embeds:
            arrays["for_scoring"] = faq.searcher.candidates.for_scoring.embeddings
        by_words = faq.searcher.by_words if faq.shortlist.method == BM25 else None
        if self.encoder:
            arrays["for_shortlist"] = vectors.unit_vectors(faq.searcher.candidates.for_shortlist)
        if by_words:
            arrays |= zip(("starts", "holders", "weights"), by_words.postings, strict=True)
        self.saved: dict[str, Any] = {
            name: tf.Variable(array, trainable=False) for name, array in arrays.items()
        }
        if by_words:
            ids = by_words.word_ids
            pairs = tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values()))
            self.saved["word_ids"] = tf.lookup.StaticHashTable(pairs, 0)  # No text has word 0.
        if self.encoder and self.encoder is not self.model:
            # Its whole module is not saved, since that may hold another FAQ.
            self.saved["encoder"] = [self.encoder.module.tokenizer, self.encoder.module.weights]

    def __call__(self, query: tf.Tensor) -> Outputs:
        start = utf8_start(strip(query), bm25.QUERY_BYTES)  # BM25 reads no more than this.
        faq, inputs = self.faq, {"query": query, "start": start}
        if self.model.embeds:
            inputs["for_scoring"] = self.model.signatures["embed"](text=query)["embedding"]
        if faq.is_pooled:
            inputs["for_scoring"] = self._unit_if_readable(inputs["for_scoring"], query)
        if self.encoder is self.model:
            inputs["for_shortlist"] = inputs["for_scoring"]
        elif self.encoder:
            inputs["for_shortlist"] = self.encoder.signatures["embed"](text=query)["embedding"]
        # Queries are ranked one at a time, so that a request of any size takes bounded memory.
        specs = (tf.TensorSpec([faq.top_k], tf.float32), tf.TensorSpec([faq.top_k], tf.int32))
        scores, ids = tf.map_fn(
            self._rank, inputs, parallel_iterations=1, fn_output_signature=specs
        )
        answered = tf.strings.length(start) > 0
        if faq.cutoff is not None:
            answered &= scores[:, 0] >= faq.cutoff
        texts = tf.gather(self.saved["texts"], tf.gather(self.saved["text_of_row"], ids))
        outputs = {"ids": ids, "texts": texts, "scores": scores, "answered": answered}
        if "answers" in self.saved:
            outputs["answers"] = tf.gather(self.saved["answers"], ids)
        # A shortlist may hold fewer than `top_k` different answers.
        blanks = {"ids": NO_ID, "texts": "", "answers": "", "scores": NO_SCORE}
        for name in blanks.keys() & outputs.keys():
            outputs[name] = tf.where(scores > -np.inf, outputs[name], blanks[name])
        return outputs

    def _unit_if_readable(self, embeddings: tf.Tensor, query: tf.Tensor) -> tf.Tensor:
        """Returns the queries' unit vectors, which are zero where `can_read` would be false."""
        vectors = tf.math.l2_normalize(embeddings, axis=1)
        if (unknown_id := self.faq.model.metadata["unknown_id"]) is None:
            return vectors
        token_ids, _ = self.model.module.tokenizer(query)
        unknown = tf.reduce_sum(tf.cast(tf.equal(token_ids, unknown_id), tf.int64), axis=1)
        return tf.where((2 * unknown <= token_ids.row_lengths())[:, None], vectors, 0.0)

    def _rank(self, inputs: Outputs) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the scores and the rows of one query's `top_k` candidates, an answer once."""
        by_text = (
            self._pooled(inputs["for_scoring"]) if self.faq.is_pooled else self._scored(inputs)
        )
        scores = tf.gather(tf.concat([by_text, [-np.inf]], 0), self.saved["text_of_row"])
        groups, count = self.saved["groups"], len(self.faq.candidates)
        rows, best = tf.range(count), tf.math.unsorted_segment_max(scores, groups, count)
        leading = tf.where(scores >= tf.gather(best, groups), rows, count)
        is_first = rows == tf.gather(tf.math.unsorted_segment_min(leading, groups, count), groups)
        # `top_k` keeps the order of equal scores.
        return tuple(tf.math.top_k(tf.where(is_first, scores, -np.inf), self.faq.top_k))

    def _pooled(self, vector: tf.Tensor) -> tf.Tensor:
        own, pooled = (tf.linalg.matvec(self.saved[name], vector) for name in ("own", "pooled"))
        return tf.maximum(pooled, own - MOST_DILUTION)

    def _scored(self, inputs: Outputs) -> tf.Tensor:
        """Returns the model's score for each distinct text, or -inf if it is not shortlisted."""
        positions, size = self._shortlist(inputs), self.faq.shortlist.size
        pairs = {}
        if self.model.embeds:
            pairs["embedding_a"] = tf.tile(inputs["for_scoring"][None], [size, 1])
            pairs["embedding_b"] = tf.gather(self.saved["for_scoring"], positions)
        name = "compare" if self.model.embeds else "serving_default"
        if self.faq.model.blended or not self.model.embeds:
            name = "rescore" if self.model.embeds else name
            query = tokenizers.readable_start(
                inputs["query"], self.model.module.tokenizer.max_length
            )
            pairs["text_a"] = tf.fill([size], query)
            pairs["text_b"] = tf.gather(self.saved["texts"], positions)
        outputs = self.model.signatures[name](**pairs)
        unscored = tf.fill([len(self.faq.distinct)], -np.inf)
        return tf.tensor_scatter_nd_update(unscored, positions[:, None], outputs["score"])

    def _shortlist(self, inputs: Outputs) -> tf.Tensor:
        """Returns the positions of the distinct texts to score for one query."""
        if self.faq.shortlist.method == "all":
            return tf.range(len(self.faq.distinct))
        if self.encoder:
            scores = tf.linalg.matvec(self.saved["for_shortlist"], inputs["for_shortlist"])
        else:
            scores = self._bm25(inputs["start"])
        return tf.math.top_k(scores, self.faq.shortlist.size).indices

    def _bm25(self, query: tf.Tensor) -> tf.Tensor:
        """Returns the query's BM25 score with each distinct text, from the index's postings."""
        ids = self.saved["word_ids"].lookup(words(query[None]).values[: bm25.QUERY_WORDS])
        starts, ends = (tf.gather(self.saved["starts"], at) for at in (ids, ids + 1))
        postings = tf.ragged.range(starts, ends).values
        weights, holders = (tf.gather(self.saved[n], postings) for n in ("weights", "holders"))
        return tf.math.unsorted_segment_sum(weights, holders, len(self.faq.distinct))
