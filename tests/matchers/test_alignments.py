"""The attention and similarity maps that matchers expose follow their papers' formulas."""

import re

import keras
import numpy as np
import pytest

from kmatch.layers import Alignment
from tests.support import oracles
from tests.support.models import (
    assert_close,
    packed,
    random_texts,
    randomize,
    tiny_matcher,
    to_numpy,
    weights_of,
)
from tests.support.oracles import dense, feed_forward, within

A, B = random_texts([5, 1, 3]), random_texts([2, 4, 7], seed=1)


def attention(w, keys_a, keys_b):
    return np.array([oracles.softmax(w["alignment/scale"] * keys_b @ key) for key in keys_a])


def re2(w, *texts):
    w = within(w, "block_0")
    keys = [np.hstack([x, oracles.conv_encoder(within(w, "encoder"), x)]) for x in texts]
    return attention(w, *keys)


def decatt(w, *texts):
    projected = [dense(within(w, "projection"), x) for x in texts]
    return attention(w, *(feed_forward(within(w, "attend"), x) for x in projected))


def cosines(w, a, b):
    return np.array([[oracles.cosine(u, v) for v in b] for u in a])


@pytest.mark.parametrize(
    ("name", "options", "oracle", "names"),
    [
        ("re2", {"blocks": 2, "alignment": "identity"}, re2, "attention in block 1, .* 2"),
        ("decatt", {}, decatt, "attention"),
        ("ri_match", {}, cosines, "cosine of word vectors, cosine of words in context"),
        ("ri_match", {"signals": "word_without_cosine"}, lambda w, a, b: a @ b.T, "dot [^,]*"),
    ],
)
def test_the_first_map_follows_the_paper(name, options, oracle, names):
    matcher = randomize(tiny_matcher(name, dropout=0.2, **options))
    maps, w = to_numpy(matcher.alignments(packed(matcher, A, B))), weights_of(matcher)
    assert re.fullmatch(names, ", ".join(maps))
    for found, a, b in zip(next(iter(maps.values())), A, B, strict=True):
        expected = oracle(w, *(w["token_embedding/embeddings"][text] for text in (a, b)))
        assert_close(found[: len(a), : len(b)], expected)


def test_attention_can_be_an_output_of_a_functional_model():
    a, b = keras.Input((3, 4)), keras.Input((5, 4))
    model = keras.Model([a, b], Alignment()(a, b, return_attention=True)[2])
    assert model.output_shape == (None, 3, 5)
    assert_close(model([np.ones((1, 3, 4)), np.ones((1, 5, 4))]), np.full((1, 3, 5), 0.2))
