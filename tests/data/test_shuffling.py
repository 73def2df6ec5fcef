"""Shuffling for ranking losses keeps a query's candidates together."""

import collections

import numpy as np
import pytest

from kmatch.data.shuffling import InLists


@pytest.mark.parametrize("seed", range(30))
def test_every_epoch_covers_each_pair_in_lists_that_have_a_right_answer(seed):
    random = np.random.default_rng(seed)
    batch_size, list_size = random.integers(2, 20, 2).tolist()
    groups = random.permutation(np.repeat(np.arange(12) * 3, random.integers(1, 40, 12)))
    is_right = random.random(len(groups)) < 0.15
    order = InLists(np.arange(len(groups)) + 100, batch_size, groups, is_right, list_size)
    sizes, answerable = collections.Counter(groups), set(groups[is_right])

    epochs = [[order.rows_of(n, (0, epoch)) - 100 for n in range(order.steps)] for epoch in (0, 1)]
    for batches in epochs:
        visits = np.bincount(np.concatenate(batches))
        assert visits.sum() == order.pairs
        assert (visits[~is_right] == 1).all() and (visits[is_right] >= 1).all()
        for rows in batches:
            assert 0 < len(rows) <= batch_size
            assert set(groups[rows[is_right[rows]]]) == set(groups[rows]) & answerable
            for group, count in collections.Counter(groups[rows]).items():
                assert count == sizes[group] or sizes[group] > min(batch_size, list_size)
    assert {frozenset(rows) for rows in epochs[0]} != {frozenset(rows) for rows in epochs[1]}
