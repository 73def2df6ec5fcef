"""These helpers build tiny texts, matchers and weights for the model tests."""

import keras
import numpy as np
from keras import ops

from kmatch import backend
from kmatch.data.arrays import Ragged
from kmatch.data.packing import EXACT, Texts, pack_pairs
from kmatch.data.tokens import Tokens
from kmatch.matchers import BERT, RE2, SBERT, DecAtt, RIMatch

VOCABULARY_SIZE = 30
ENCODER = {
    "vocabulary_size": VOCABULARY_SIZE,
    "max_positions": 24,
    "num_segments": 2,
    "num_layers": 2,
    "num_heads": 2,
    "hidden_dim": 12,
    "intermediate_dim": 16,
}

_ROTARY = {"kind": "rotary", "blocks": [{"base": 100.0, "reach": 0}, {"base": 10.0, "reach": 2}]}
# These are cross-encoders with each other kind of attention.
FAMILIES = {
    "mpnet": {"positions": {"kind": "biased"}},
    "deberta": {"positions": {"kind": "disentangled", "buckets": 4, "farthest": 24}},
    "modernbert": {"positions": _ROTARY, "gated": True, "norm_first": True, "no_bias": ["norm"]},
}


def tiny_matcher(name, dropout=0.0, **options):
    options = {"name": name, **options}
    family, name = FAMILIES.get(name, {}), "bert" if name in FAMILIES else name
    if name in ("sbert", "bert"):
        encoder = ENCODER | {"dropout": dropout, "attention_dropout": dropout}
        encoder |= {"train_embeddings": True, **family}
        if name == "sbert":
            options = {"head": "concat", **options}
        matcher = {"sbert": SBERT, "bert": BERT}[name](encoder, [1], [2], **options)
    else:
        if name == "ri_match":
            options |= {"lstm_units": 3, "word_rnn_units": 2, "gru_units": 4, "k_max": 3}
        options = {"hidden_dim": 12, "dropout": dropout, "train_embeddings": True, **options}
        kind = {"re2": RE2, "decatt": DecAtt, "ri_match": RIMatch}[name]
        matcher = kind(VOCABULARY_SIZE, 8, **options)
    matcher.build(None)
    return matcher


def random_texts(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(3, VOCABULARY_SIZE, length).tolist() for length in lengths]


def padded(texts, filler=0):
    grid = np.full((len(texts), max(map(len, texts))), filler, "int32")
    for row, text in zip(grid, texts, strict=True):
        row[: len(text)] = text
    return grid


def as_texts(texts, words=None, filler=0):
    lengths = np.array([len(text) for text in texts], "int32")
    return Texts(padded(texts, filler), padded(words or texts, filler), lengths)


def packed(matcher, a, b, sizing=EXACT):
    return pack_pairs(np, as_texts(a), as_texts(b), matcher.framing, sizing)


def padded_inputs(a, b, filler=0):
    inputs = {}
    for side, texts in (("a", a), ("b", b)):
        inputs[f"token_ids_{side}"] = padded(texts, filler)
        inputs[f"padding_mask_{side}"] = padded(texts, -1) >= 0
    return inputs


def as_tokens(a, b):
    def ragged(texts):
        values = np.array([token for text in texts for token in text], "int32")
        return Ragged(values, np.cumsum([0, *map(len, texts)]))

    return Tokens(ragged(a), ragged(a), ragged(b), ragged(b))


def randomize(layer, scale=0.5):
    """Moves every weight off its start, at which a zero bias would hide a mistake."""
    random = np.random.default_rng(1)
    for weight in layer.weights:
        weight.assign(random.normal(weight.path.endswith("gamma"), scale, weight.shape))
    return layer


def weights_of(layer):
    """By name within the layer, in float64."""
    return {w.path.split(f"{layer.name}/", 1)[1]: to_numpy(w.value) for w in layer.weights}


def to_numpy(tensors):
    return keras.tree.map_structure(lambda x: ops.convert_to_numpy(x).astype("float64"), tensors)


def gradients_of(loss, variables):
    return to_numpy(backend.gradients(lambda: (loss(), None), variables)[0])


def dataset(batches):
    return backend.prefetched(batches.__getitem__, range(len(batches)))


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def assert_close(actual, expected, tolerance=1e-4):
    def compare(x, y):
        assert x.shape == y.shape
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance, equal_nan=False)

    keras.tree.map_structure(compare, to_numpy(actual), to_numpy(expected))
