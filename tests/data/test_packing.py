"""Packing tokens into flat arrays agrees with a plain Python packer, in NumPy and in Keras."""

import itertools
import json

import keras
import numpy as np
import pytest
import tokenizers
from keras import ops

from kmatch import backend
from kmatch.data.buckets import FEW_SIZES
from kmatch.data.packing import EXACT, Framing, pack_pairs
from tests.support.models import as_texts, random_texts

FRAMINGS = {
    "bare": Framing(6),
    "crossed": Framing(6, crossed=True),
    "framed": Framing(7, [1], [2]),
    "joined": Framing(10, [1], [2], joined=True),
    "joined_with_separator": Framing(12, [0], [2], [2], joined=True),
}
FIELDS = ("token_ids", "word_ids", "segments", "positions")
each_framing = pytest.mark.parametrize("framing", FRAMINGS.values(), ids=FRAMINGS)


def random_pairs():
    yield [[]], [[]]
    yield [[], []], [[4, 5], []]
    for seed in range(25):
        lengths = np.random.default_rng(seed).integers(0, 11, (2, 1 + seed % 5))
        yield random_texts(lengths[0], seed), random_texts(lengths[1], seed + 100)


def inputs_of(*sides):
    """A token's word id is 100 more than its own, and padding holds junk."""
    return [as_texts(side, [[100 + t for t in text] for text in side], filler=77) for side in sides]


def plain_sequences(a, b, framing):
    """For each grid, its sequences as lists of (token, word, segment)."""

    def frame(opening, text, segment):
        before, after = ([(t, -1, segment) for t in ids] for ids in (opening, framing.suffix))
        return before + [(t, 100 + t, segment) for t in text] + after

    def alone(text):
        room = framing.max_length - len(frame(framing.prefix, [], 0))
        return frame(framing.prefix, text[:room], 0)

    def joined(x, y):
        a_is_longer = len(x) > len(y)
        while True:
            sequence = frame(framing.prefix, x, 0) + frame(framing.separator, y, 1)
            if len(sequence) <= framing.max_length:
                return sequence
            cut_a = len(x) > len(y) or (len(x) == len(y) and not a_is_longer)
            x, y = (x[:-1], y) if cut_a else (x, y[:-1])

    if framing.joined:
        return [list(map(joined, a, b))]
    return [list(map(alone, a)), list(map(alone, b))]


@each_framing
@pytest.mark.parametrize("sizing", [EXACT, FEW_SIZES], ids=["exact", "few_sizes"])
def test_packing_equals_a_plain_packer(framing, sizing):
    for a, b in random_pairs():
        batch = pack_pairs(np, *inputs_of(a, b), framing, sizing)
        tokens, cells, grid_cells = [], [], []
        for grid, sequences in zip(batch["grids"], plain_sequences(a, b, framing), strict=True):
            for row, sequence in zip(grid, sequences, strict=True):
                for position, token in enumerate(sequence):
                    cells.append(len(grid_cells))
                    grid_cells.append(len(tokens))
                    tokens.append((*token, position))
                grid_cells += [-1] * (len(row) - len(sequence))

        packed_tokens = list(zip(*(batch[field] for field in FIELDS), strict=True))
        assert packed_tokens[: len(tokens)] == tokens
        assert list(batch["grid_index"]) == cells + [-1] * (len(packed_tokens) - len(tokens))
        assert [cell for grid in batch["grids"] for cell in grid.flat] == grid_cells
        assert {array.dtype.name for array in keras.tree.flatten(batch)} == {"int32"}
        if sizing is EXACT:
            assert len(packed_tokens) == max(len(tokens), 1)


@pytest.mark.parametrize("sizing", [EXACT, FEW_SIZES], ids=["exact", "few_sizes"])
def test_a_crossing_has_a_cell_for_each_two_tokens_of_a_pair(sizing):
    for a, b in random_pairs():
        batch = pack_pairs(np, *inputs_of(a, b), FRAMINGS["crossed"], sizing)
        grid_a, grid_b = batch["grids"]
        cells = itertools.count()
        for (pair, i, j), cell in np.ndenumerate(batch["cross_grid"]):
            compared = [grid_a[pair, i], grid_b[pair, j]]
            assert cell == (-1 if -1 in compared else next(cells))
            assert cell == -1 or [side[cell] for side in batch["cross_tokens"]] == compared


@each_framing
def test_keras_packs_like_numpy_eagerly_and_traced(framing):
    def pack(sides):
        return pack_pairs(ops, *sides, framing)

    traced = backend.compiled(pack, inputs_of([[3]], [[3]]))
    for a, b in itertools.islice(random_pairs(), 10):
        sides = inputs_of(a, b)
        tensors = keras.tree.map_structure(ops.convert_to_tensor, sides)
        for batch in (pack(tensors), traced(tensors)):
            arrays = keras.tree.map_structure(ops.convert_to_numpy, batch)
            np.testing.assert_equal(arrays, pack_pairs(np, *sides, framing))


@pytest.mark.parametrize("max_length", [10, 11])
def test_a_pair_is_truncated_like_hugging_faces_longest_first(max_length):
    description = {
        "version": "1.0",
        "model": {"type": "WordLevel", "vocab": {str(n): n for n in range(30)}, "unk_token": "0"},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {"type": "BertProcessing", "cls": ["1", 1], "sep": ["2", 2]},
        "truncation": {"max_length": max_length, "strategy": "LongestFirst", "stride": 0},
    }
    reference = tokenizers.Tokenizer.from_str(json.dumps(description)).compile()
    framing = Framing(max_length, [1], [2], joined=True)
    for lengths in itertools.product(range(max_length + 1), repeat=2):
        a, b = random_texts(lengths)
        expected = reference.encode([" ".join(map(str, text)) for text in (a, b)])
        batch = pack_pairs(np, as_texts([a]), as_texts([b]), framing)
        assert list(batch["token_ids"]) == list(expected.ids), lengths
        assert list(batch["segments"]) == list(expected.type_ids), lengths
