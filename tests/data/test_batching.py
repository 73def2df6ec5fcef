"""Batches are reproducible, cover every pair once and come in few shapes."""

import collections
import dataclasses

import keras
import numpy as np
import pytest

from kmatch.data.batching import SCORING_TOKENS, TrainingBatches, scoring_rows
from kmatch.data.packing import Framing
from kmatch.data.shuffling import Shuffled
from tests.support.models import as_tokens, random_texts

PAIRS = 1500


@pytest.fixture(scope="module")
def batches():
    """Of the odd rows. A pair's label is its row, and lengths are skewed like real texts'."""
    lengths = np.random.default_rng(0).lognormal([[2], [3]], 0.5, (2, PAIRS)).astype(int)
    tokens = as_tokens(*map(random_texts, lengths))
    rows = np.arange(PAIRS)
    return TrainingBatches(
        tokens, {"labels": rows}, Shuffled(rows[1::2], 32), Framing(128), seed=(0, 0)
    )


def epoch(batches, number):
    return [batches[number * batches.order.steps + n] for n in range(batches.order.steps)]


def test_a_batch_depends_on_the_seed_and_its_number_alone(batches):
    in_order = [batches[step] for step in range(150)]
    for step in (149, 3, 70, 24, 0):
        np.testing.assert_equal(dataclasses.replace(batches)[step], in_order[step])
    for other in (dataclasses.replace(batches, seed=(1, 0))[0], in_order[batches.order.steps]):
        assert set(other[1]["labels"]) != set(in_order[0][1]["labels"])


@pytest.mark.parametrize("few_sizes", [False, True])
@pytest.mark.parametrize("batch_size", [7, 32, 749, 750, 2000])
def test_an_epoch_covers_each_pair_once_in_even_batches(batches, batch_size, few_sizes):
    order = Shuffled(batches.order.rows, batch_size)
    batches = dataclasses.replace(batches, order=order, few_sizes=few_sizes)
    counted = [y["labels"][weights == 1] for _, y, weights in epoch(batches, 1)]
    assert sorted(np.concatenate(counted)) == list(batches.order.rows)
    sizes = [len(rows) for rows in counted]
    assert max(sizes) <= min(batch_size, min(sizes) + 1)


def test_a_label_stays_with_its_texts(batches):
    batch, y, _ = batches[5]
    sides = (batches.tokens.token_ids_a, batches.tokens.token_ids_b)
    for grid, texts in zip(batch["grids"], sides, strict=True):
        for cells, row in zip(grid, y["labels"], strict=True):
            assert list(batch["token_ids"][cells[cells >= 0]]) == list(texts[row])


@pytest.mark.parametrize("crossed", [False, True])
def test_few_sizes_gives_few_shapes(batches, crossed):
    def shapes(few_sizes):
        sized = dataclasses.replace(
            batches, framing=Framing(128, crossed=crossed), few_sizes=few_sizes
        )
        return {tuple(x.shape for x in keras.tree.flatten(sized[step])) for step in range(200)}

    assert len(shapes(few_sizes=True)) <= 2
    assert len(shapes(few_sizes=False)) > 150


def test_one_very_long_text_does_not_widen_the_batches_that_lack_it():
    lengths = np.random.default_rng(0).lognormal([[2], [3]], 0.5, (2, PAIRS)).astype(int)
    rows = np.arange(PAIRS)
    order, seed = Shuffled(rows, 4), (0, 0)
    lengths[1, order.rows_of(order.steps - 1, (*seed, 0))[0]] = 2000
    tokens = as_tokens(*map(random_texts, lengths))
    batches = TrainingBatches(tokens, {"labels": rows}, order, Framing(2048), seed, few_sizes=True)
    *others, last = (batch["grids"][1].shape[1] for batch, _, _ in epoch(batches, 0))
    assert max(others) <= 256 < 2000 <= last


def test_scoring_covers_each_pair_once_in_batches_of_bounded_size():
    lengths = np.array([0] * 5000 + [30] * 300 + [5000, 7, 400])
    batches = list(scoring_rows(2 * lengths))
    assert collections.Counter(np.concatenate(batches)) == dict.fromkeys(range(len(lengths)), 1)
    assert all((len(rows) - 1) * 2 * lengths[rows].max() <= SCORING_TOKENS for rows in batches)
    assert len(batches) < 12
