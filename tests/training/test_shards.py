"""A batch that is cut into shards holds each pair once and gives the same loss."""

import dataclasses

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops

from kmatch import backend
from kmatch.data.batching import PARTS, TrainingBatches, pack_rows, scoring_batches
from kmatch.data.packing import Framing
from kmatch.data.shuffling import Shuffled
from kmatch.layers import PooledDropout
from kmatch.settings.training import DeviceSettings
from kmatch.training import Ranking, RegularizedMatcher
from kmatch.training.distribution.shards import match_in_parts
from tests.support.models import as_tokens, assert_close, random_texts, tiny_matcher

PAIRS = 40
LENGTHS = np.random.default_rng(0).lognormal(2, 1.2, (2, PAIRS)).astype(int)
TOKENS, ROWS = as_tokens(*map(random_texts, LENGTHS)), np.arange(PAIRS)
FRAMINGS = [
    Framing(100, crossed=True),
    Framing(20, [1], [2]),
    Framing(150, [1], [2], [2], joined=True),
]


def contents(batch):
    """For each pair, its sequences' tokens and the couples of tokens that are crossed."""
    ids, pairs = batch["token_ids"], []
    for n in range(len(batch["grids"][0])):
        pair = [ids[grid[n][grid[n] >= 0]].tolist() for grid in batch["grids"]]
        for side in batch.get("cross_tokens", ()):
            pair.append(ids[side[batch["cross_grid"][n][batch["cross_grid"][n] >= 0]]].tolist())
        pairs.append(pair)
    return pairs


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(FRAMINGS),
    st.integers(1, 50),
    st.integers(2, 3),
    st.integers(1, 3),
    st.booleans(),
)
def test_the_workers_parts_hold_the_batch_once_and_in_order(framing, size, workers, turns, few):
    whole = TrainingBatches(
        TOKENS, {"labels": ROWS, "other": -ROWS / 2}, Shuffled(ROWS, size), framing, (0,)
    )
    held, shapes = [], set()
    for index in range(workers):
        layout = DeviceSettings(
            workers=workers, worker_index=index, coordinator="a:1", accumulation_steps=turns
        )
        cut = {"parts": layout.parts, "own_parts": layout.own_parts, "few_sizes": few}
        inputs, targets, weights = dataclasses.replace(whole, **cut)[7]
        shapes.add(tuple(array.shape for array in keras.tree.flatten(inputs)))
        for n in range(turns):
            part = keras.tree.map_structure(lambda stack, n=n: stack[n], inputs[PARTS])
            pairs = zip(contents(part), targets["labels"][n], targets["other"][n], strict=True)
            held += [pair for pair, weight in zip(pairs, weights[n], strict=True) if weight]
    batch, targets, _ = whole[7]
    assert held == list(zip(contents(batch), targets["labels"], targets["other"], strict=True))
    assert len(shapes) == 1


@pytest.mark.parametrize("framing", FRAMINGS)
def test_scoring_in_few_sizes_holds_every_pair_once(framing):
    rows, held, shapes = np.tile(ROWS, 5), [], set()
    for places, batch in scoring_batches(TOKENS, rows, framing, few_sizes=True):
        held += zip(places, contents(batch), strict=False)
        shapes.add(tuple(array.shape for array in keras.tree.flatten(batch)))
    assert sorted(held) == list(enumerate(contents(pack_rows(TOKENS, rows, framing))))
    assert len(shapes) <= 3


class Masker(keras.Model):
    """Its output is its dropout mask, and so is the gradient of that output's sum."""

    def build(self, input_shape):
        self.scale = self.add_weight((64,), "ones")
        self.dropout = PooledDropout(0.5)

    def call(self, inputs, training=False):
        return {"masks": self.dropout(inputs * self.scale, training=training)}


def test_each_part_has_masks_of_its_own_which_its_gradient_meets_again():
    masker, parts = Masker(), ops.ones((3, 1, 64))
    masker.build(None)

    def objective():
        masks = match_in_parts(masker, parts, training=True)["masks"]
        return ops.sum(masks), masks

    seen = set()
    for _ in range(2):
        [gradient], masks = backend.gradients(objective, [masker.scale])
        assert_close(gradient, ops.sum(masks, axis=0))
        seen |= set(map(tuple, ops.convert_to_numpy(masks)))
    assert len(seen) == 6


def test_a_loss_sees_every_field_of_the_whole_batch():
    class Listening(RegularizedMatcher):
        def losses_of(self, outputs, targets):
            heard.append((targets["groups"], targets["weights"], outputs["logits"]))
            return super().losses_of(outputs, targets)

    heard, model = [], Listening(tiny_matcher("decatt"), Ranking())
    model.compile(run_eagerly=True)
    targets = {"labels": ROWS % 2, "groups": ROWS // 4}
    whole = TrainingBatches(TOKENS, targets, Shuffled(ROWS, 8), model.matcher.framing, (0,))
    for batches in (whole, dataclasses.replace(whole, parts=4)):
        model.test_on_batch(*batches[0])
    assert_close(heard[-1], heard[0])
