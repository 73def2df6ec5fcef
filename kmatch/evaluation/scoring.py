"""Running a matcher over the stored tokens of a whole split."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from kmatch import backend
from kmatch.data.batching import scoring_batches
from kmatch.data.packing import Texts
from kmatch.data.pairs import Pairs
from kmatch.data.tokens import Tokens
from kmatch.evaluation.unreadable import UnreadableRule
from kmatch.matchers import BiEncoder, Matcher
from kmatch.signals.blend import Blend
from kmatch.tokenization.vocabulary import SIDES

FEATURES = ("features_a", "features_b")
_PAIRS_PER_CHUNK = 20_000
_PAIRS_PER_SUMMARY = 1024
_MEMORY_REMEDY = "Free some of it, or score on the CPU by setting CUDA_VISIBLE_DEVICES=-1."


class Scorer:
    """Computes a matcher's outputs in batches. It is traced once, and sees later weight updates.

    Args:
        matcher: The matcher to run.
        outputs: The names of the outputs that are needed. Leaving out the features spares BERT
            most of its last layer.
    """

    def __init__(self, matcher: Matcher, outputs: Sequence[str] = ("logits",)) -> None:
        self.matcher = matcher
        outputs = FEATURES if matcher.as_bi_encoder() else outputs
        self._outputs = backend.compiled(
            lambda batch: {name: v for name, v in matcher(batch).items() if name in outputs},
            matcher.example_batch(),
            matcher.weights,
        )

    def logits(self, tokens: Tokens, rows: np.ndarray | None = None) -> np.ndarray:
        """Returns the network's own `[pairs, num_outputs]` logits, by default for every row."""
        rows = np.arange(len(tokens)) if rows is None else rows
        if (encoder := self.matcher.as_bi_encoder()) is None or not len(rows):
            return self._collect(tokens, rows, ["logits"])[0]
        chunks = np.split(rows, range(_PAIRS_PER_CHUNK, len(rows), _PAIRS_PER_CHUNK))
        return np.concatenate([self._compare(encoder, tokens, chunk) for chunk in chunks])

    def features(self, tokens: Tokens, rows: np.ndarray) -> np.ndarray:
        """Returns the `[2, rows, feature_dim]` features of the two sides of the given pairs."""
        return self._collect(tokens, rows, FEATURES)

    def _compare(self, encoder: BiEncoder, tokens: Tokens, rows: np.ndarray) -> np.ndarray:
        """Returns a bi-encoder's logits for `rows`, and embeds each distinct text only once."""
        distinct, places = tokens.distinct_texts(rows)
        vectors = self.features(distinct, np.arange(len(distinct))).swapaxes(0, 1)
        u, v = vectors.reshape(-1, encoder.feature_dim)[places]
        return ops.convert_to_numpy(encoder.compare(*map(ops.convert_to_tensor, (u, v))))

    def _collect(self, tokens: Tokens, rows: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Returns the named outputs for the given pairs, as `[names, rows, dim]`."""
        matcher = self.matcher
        dim = matcher.num_outputs if "logits" in names else matcher.feature_dim
        collected = np.empty((len(names), len(rows), dim), "float32")
        with backend.within_memory(_MEMORY_REMEDY):
            for places, batch in scoring_batches(tokens, rows, matcher.framing, backend.ALWAYS_XLA):
                outputs = self._outputs(batch)
                arrays = [ops.convert_to_numpy(outputs[name]) for name in names]
                collected[:, places] = [array[: len(places)] for array in arrays]
        return collected


def served_logits(
    logits: np.ndarray, pairs: Pairs, tokens: Tokens, blend: Blend | None, rule: UnreadableRule
) -> np.ndarray:
    """Turns a network's logits for a split into those that an export serves.

    They are blended with the signals, if the model has a blend, and then lowered where a pair is
    unreadable.
    """
    sides = ((tokens.token_ids_a, tokens.word_ids_a), (tokens.token_ids_b, tokens.word_ids_b))
    logits = blend.apply(logits, pairs) if blend else np.array(logits)
    for start in range(0, len(tokens), _PAIRS_PER_SUMMARY):
        rows = np.arange(start, min(start + _PAIRS_PER_SUMMARY, len(tokens)))
        texts = (
            Texts(ids.padded(rows), words.padded(rows), ids.lengths(rows)) for ids, words in sides
        )
        summaries = [rule.summarize(np, own, side) for own, side in zip(texts, SIDES, strict=True)]
        logits[rows] = rule.apply(np, logits[rows], *summaries)
    return logits
