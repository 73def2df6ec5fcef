"""The signals equal their definitions on Python's sets, in NumPy and in the served graph alike."""

import collections
import itertools
import math

import hypothesis
import numpy as np
import pytest
import regex
import tensorflow as tf
from hypothesis import strategies
from keras import ops

from kmatch.indexes.bm25 import words
from kmatch.signals.blend import stored_signals
from kmatch.signals.evidence import MIRRORED, SIGNALS, signals_of
from kmatch.signals.hashing import hashed_terms
from kmatch.signals.rarities import SHAPE, count_rarities
from kmatch.signals.spelling import spell
from kmatch.tokenization import graph_spelling
from tests.support.pairs import pairs_of

PIECES = ["acme", "Ltd", "SR-1200", "sr", "1200", "sr1200b", "xk99z", "7", "9.99", "$19,5", "2024"]
PIECES += ["straße", "STRASSE", "Ｓ１", "花呗", "é", "e\u0301", "!", "a" * 20 + "1", "\n", "😀"]
TEXTS = strategies.lists(strategies.sampled_from(PIECES), max_size=7).map(" ".join)
PAIRS = strategies.lists(strategies.tuples(TEXTS, TEXTS), min_size=1, max_size=4)
QUICK = hypothesis.settings(derandomize=True, deadline=None, max_examples=60)
EVEN = np.ones(SHAPE, np.float32)


def terms(text):
    split = words(regex.sub(r"[-./'’_]", "", text))
    joined, split = "".join(split), [word[:16] for word in split]
    grams = [{joined[at : at + n] for at in range(len(joined) - n + 1)} for n in (3, 4)]
    return [*grams, set(split), set(itertools.pairwise(split))], split, joined


def textbook(a, b, weight=lambda kind, term: 1):
    (terms_a, words_a, joined_a), (terms_b, words_b, joined_b) = terms(a), terms(b)
    masses = [
        [sum(weight(kind, term) for term in each) for each in (x, y, x & y)]
        for kind, (x, y) in enumerate(zip(terms_a, terms_b, strict=True))
    ]
    signals = [both and both / math.sqrt(x * y) for x, y, both in masses]
    for x, y, both in masses[1:3]:
        signals += [both and both / whole for whole in (x, y, min(x, y))]
    signals.append(min(abs(math.log((1 + len(joined_a)) / (1 + len(joined_b)))), 2))

    x, y = ({w for w in each if regex.search("[0-9]", w)} for each in (words_a, words_b))
    signals.append(len(x & y) and len(x & y) / min(len(x), len(y)))
    signals += [bool(x and y and not x & y), bool(x - y and y - x)]
    sought = [(x, joined_b), (y, joined_a)]
    found = [len(code) for codes, text in sought for code in codes if code in text]
    signals.append(min(max([n for n in found if n >= 4], default=0), 10) / 10)
    signals.append(
        all(any(len(c) >= 5 and not c.isdigit() and c not in t for c in cs) for cs, t in sought)
    )
    x, y = (
        max([v for k, v in {"9.99": 9.99, "19,5": 19.5}.items() if k in t] + [0]) for t in (a, b)
    )
    return [*signals, bool(x and y), x and y and abs(math.log((1 + x) / (1 + y)))]


def computed(pairs, rarities=EVEN):
    return stored_signals(pairs_of(pairs), rarities)


@QUICK
@hypothesis.given(PAIRS)
def test_each_signal_is_its_definition_whatever_shares_the_batch(pairs):
    expected = np.array([textbook(a, b) for a, b in pairs], float)
    np.testing.assert_allclose(computed(pairs), expected, atol=1e-5)


@QUICK
@hypothesis.given(TEXTS, TEXTS)
def test_swapping_the_texts_swaps_only_the_mirrored_signals(a, b):
    forward, backward = computed([(a, b), (b, a)])
    for first, second in MIRRORED:
        backward[[first, second]] = backward[[second, first]]
    np.testing.assert_allclose(forward, backward, atol=1e-6)


def test_terms_weigh_by_their_squared_inverse_document_frequency():
    pairs = [(f"acme drill {n % 4} mk{n}", f"the acme {'saw' * (n % 2)} n{n}") for n in range(12)]
    texts = {text for pair in pairs for text in pair}
    counts = collections.Counter(
        (kind, term) for text in texts for kind, own in enumerate(terms(text)[0]) for term in own
    )

    def weight(kind, term):
        return math.log((len(texts) + 2) / max(counts[kind, term], 2)) ** 2

    asked = [("acme drill mk3", "the drill mk3 by acme"), ("the new saw", "a saw by the sea")]
    expected = np.array([textbook(a, b, weight) for a, b in asked], float)
    np.testing.assert_allclose(
        computed(asked, count_rarities(pairs_of(pairs))), expected, atol=1e-5
    )


def test_rarities_show_nothing_of_a_text_that_is_rare():
    def rarities(secret):
        return count_rarities(pairs_of([(f"order {n}", "of mine") for n in range(9)] + [secret]))

    assert np.ptp(rarities(("zq81x", "zq81x wk"))) > 0
    np.testing.assert_array_equal(rarities(("zq81x", "zq81x wk")), rarities(("jv55p", "jv55p bb")))


def test_the_hashes_that_stored_blends_depend_on_never_change():
    first_terms = [int(kind[0, 0]) for kind in hashed_terms(np, spell(["Acme SR-1200"]))]
    assert first_terms == [965755531, 523515775, 523515775, 271007743]


@pytest.fixture(scope="module")
def in_graph():
    rarities = np.random.default_rng(0).random(SHAPE, np.float32)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def signals(texts):
        spelling = graph_spelling.spell(graph_spelling.readable_start(texts))
        return signals_of(ops, spelling, tf.constant(rarities))

    return signals, rarities


@QUICK
@hypothesis.given(
    TEXTS,
    strategies.text("aAßİΣςé\u0301ﬁ１½㍿\u00ad\u200d 花ガｶﾞก่한-_'’.,$€19。😀\n\xa0\0", max_size=30),
)
@hypothesis.example("é" * 3000, " \t" + "x1 9.5 " * 700)
def test_the_graph_gives_what_numpy_does(in_graph, a, b):
    signals, rarities = in_graph
    texts = [a, b, b, a + b]
    expected = signals_of(np, spell(texts), rarities)
    assert expected.shape == (2, len(SIGNALS))
    np.testing.assert_allclose(signals(tf.constant(texts)), expected, atol=1e-5)
