"""Each matcher's outputs on a ragged batch equal its paper's formulas on single pairs."""

import math

import numpy as np
import pytest
from scipy import special

from kmatch.data.packing import pack_pairs
from kmatch.matchers import RE2, DecAtt
from tests.support import oracles
from tests.support.models import (
    ENCODER,
    as_texts,
    assert_close,
    packed,
    random_texts,
    randomize,
    tiny_matcher,
    weights_of,
)
from tests.support.oracles import dense, feed_forward, within

A, B = random_texts([5, 1, 3, 2]), random_texts([2, 1, 7, 4], seed=1)


def assert_matches(outputs, pairs):
    """`pairs` holds the logits and the two sides' features for each pair."""
    expected = [np.stack(column) for column in zip(*pairs, strict=True)]
    assert_close([outputs[name] for name in ("logits", "features_a", "features_b")], expected)


def re2(w, texts, blocks, features):
    embedded = [w["token_embedding/embeddings"][text] for text in texts]
    outputs, residuals = None, None
    for index in range(blocks):
        block, inputs = within(w, f"block_{index}"), embedded
        if index:
            residuals = (
                outputs
                if index == 1
                else [(residuals[s] + outputs[s]) / math.sqrt(2) for s in (0, 1)]
            )
            inputs = [np.hstack([residuals[s], embedded[s]]) for s in (0, 1)]
        encoded = [
            np.hstack([x, oracles.conv_encoder(within(block, "encoder"), x)]) for x in inputs
        ]
        projection = within(block, "projection")
        keys = [oracles.normalized_dense(projection, x) for x in encoded if projection]
        aligned = oracles.alignment(within(block, "alignment"), *encoded, *keys)
        outputs = [oracles.fusion(within(block, "fusion"), encoded[s], aligned[s]) for s in (0, 1)]
    u, v = (output.max(axis=0) for output in outputs)
    return oracles.pair_head(within(w, "head"), u, v, features), u, v


@pytest.mark.parametrize(
    ("blocks", "alignment", "features"),
    [(1, "identity", "simple"), (2, "projected", "symmetric"), (4, "projected", "full")],
)
def test_re2(blocks, alignment, features):
    options = {"blocks": blocks, "alignment": alignment, "head_features": features}
    matcher = randomize(tiny_matcher("re2", dropout=0.2, num_outputs=3, **options))
    expected = [re2(weights_of(matcher), pair, blocks, features) for pair in zip(A, B, strict=True)]
    assert_matches(matcher(packed(matcher, A, B)), expected)
    matcher.freeze()
    assert_matches(matcher(packed(matcher, A, B)), expected)


def trainable_weights(matcher):
    matcher.build(None)
    return sum(math.prod(weight.shape) for weight in matcher.trainable_weights)


def test_sizes_are_the_published_ones():
    wikiqa = {"hidden_dim": 200, "blocks": 2, "encoder_layers": 3, "head_features": "simple"}
    assert trainable_weights(RE2(10, 300, 2, alignment="projected", **wikiqa)) == 2_967_206
    assert trainable_weights(DecAtt(10, 300, 3, hidden_dim=160)) == pytest.approx(0.26e6, rel=0.03)


def decatt(w, texts):
    a, b = (dense(within(w, "projection"), w["token_embedding/embeddings"][t]) for t in texts)
    keys = [feed_forward(within(w, "attend"), x) for x in (a, b)]
    beta, alpha = oracles.alignment(within(w, "alignment"), a, b, *keys)
    u = feed_forward(within(w, "compare"), np.hstack([a, beta])).sum(axis=0)
    v = feed_forward(within(w, "compare"), np.hstack([b, alpha])).sum(axis=0)
    return dense(within(w, "logits"), feed_forward(within(w, "aggregate"), np.hstack([u, v]))), u, v


def test_decatt():
    matcher = randomize(tiny_matcher("decatt", dropout=0.2, num_outputs=3))
    a, b = [*A, [], [4]], [*B, [5, 6], []]
    expected = [decatt(weights_of(matcher), pair) for pair in zip(a, b, strict=True)]
    assert_matches(matcher(packed(matcher, a, b)), expected)


def ri_match(w, texts, words, variant):
    def cell_weights(scope):
        return {name.rpartition("/")[2]: w[name] for name in w if scope in name}

    def similarities(u, v):
        return [*([] if variant == "word_without_cosine" else [oracles.cosine(u, v)]), u @ v, u * v]

    def bilstm(text):
        backward = oracles.lstm(cell_weights("backward"), text[::-1])[::-1]
        return np.hstack([oracles.lstm(cell_weights("forward"), text), backward])

    def signals(i, j):
        found = []
        if variant != "sentence":
            found += [words[0][i] == words[1][j], small[0][i], small[1][j]]
            found += similarities(vectors[0][i], vectors[1][j])
        if variant in ("full", "sentence"):
            found += similarities(states[0][i], states[1][j])
        return np.hstack(found)

    vectors = [w["token_embedding/embeddings"][text] for text in texts]
    if variant != "sentence":
        states = small = [oracles.simple_rnn(cell_weights("word_rnn"), x) for x in vectors]
    if variant in ("full", "sentence"):
        states = [bilstm(x) for x in vectors]
    grid = np.array([[signals(i, j) for j in range(len(texts[1]))] for i in range(len(texts[0]))])
    strongest = oracles.k_max(oracles.spatial_gru(within(w, "spatial_gru"), grid), k=3)
    logits = dense(within(w, "logits"), feed_forward(within(w, "hidden"), strongest.ravel()))
    return logits, states[0].mean(axis=0), states[1].mean(axis=0)


@pytest.mark.parametrize("variant", ["full", "word", "word_without_cosine", "sentence"])
def test_ri_match(variant):
    matcher = randomize(tiny_matcher("ri_match", dropout=0.2, num_outputs=3, signals=variant))
    # Token 9 stands for unknown words: first two different ones, then the same one twice.
    a, b = [*A, [9], [9]], [*B, [9], [9]]
    words_a = [*([token % 3 for token in text] for text in A), [501], [501]]
    words_b = [*([token % 3 for token in text] for text in B), [502], [501]]
    batch = pack_pairs(np, as_texts(a, words_a), as_texts(b, words_b), matcher.framing)
    pairs = zip(a, b, words_a, words_b, strict=True)
    assert_matches(
        matcher(batch), [ri_match(weights_of(matcher), p[:2], p[2:], variant) for p in pairs]
    )


def transformer(w, ids, segments):
    def norm(layer, x):
        standard = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return standard * layer["gamma"] + layer["beta"]

    x = w["tokens/embeddings"][ids] + w["positions/embeddings"][: len(ids)]
    x = norm(within(w, "norm"), x + w["segments/embeddings"][segments])
    for index in range(ENCODER["num_layers"]):
        block = within(w, f"block_{index}")
        parts = np.hsplit(dense(within(block, "query_key_value"), x), 3)
        heads = zip(*(np.hsplit(part, ENCODER["num_heads"]) for part in parts), strict=True)
        attended = [oracles.softmax(k @ q.T / math.sqrt(q.shape[1])).T @ v for q, k, v in heads]
        x = x + dense(within(block, "attention_output"), np.hstack(attended))
        x = norm(within(block, "attention_norm"), x)
        wide = dense(within(block, "expansion"), x)
        x = x + dense(within(block, "contraction"), wide * special.ndtr(wide))
        x = norm(within(block, "output_norm"), x)
    return x


def test_bert():
    matcher = randomize(tiny_matcher("bert", dropout=0.2, num_outputs=3))
    w = weights_of(matcher)

    def bert(a, b):
        segments = np.array([0] * (len(a) + 2) + [1] * (len(b) + 1))
        states = transformer(within(w, "encoder"), [1, *a, 2, *b, 2], segments)
        logits = dense(within(w, "logits"), np.tanh(dense(within(w, "pooler"), states[0])))
        return logits, states[segments == 0].mean(axis=0), states[segments == 1].mean(axis=0)

    assert_matches(matcher(packed(matcher, A, B)), map(bert, A, B))


@pytest.mark.parametrize(
    ("pooling", "normalize", "head"),
    [("cls", False, "cosine"), ("mean", True, "concat"), ("max", False, "concat")],
)
def test_sbert(pooling, normalize, head):
    options = {"pooling": pooling, "normalize": normalize, "head": head, "gain": 1.5}
    matcher = randomize(tiny_matcher("sbert", dropout=0.2, num_outputs=3, **options))
    w = weights_of(matcher)

    def embed(text):
        states = transformer(within(w, "encoder"), [1, *text, 2], segments=0)
        vector = {"cls": states[0], "mean": states.mean(axis=0), "max": states.max(axis=0)}[pooling]
        return vector / np.linalg.norm(vector) if normalize else vector

    def sbert(a, b):
        u, v = embed(a), embed(b)
        joined = np.hstack([u, v, abs(u - v)]) * (math.sqrt(len(u)) if normalize else 1)
        features = 1.5 * joined if head == "concat" else np.array([oracles.cosine(u, v)])
        return dense(within(w, "head"), features), u, v

    assert_matches(matcher(packed(matcher, A, B)), map(sbert, A, B))
