"""The comparison with the int8 peers measures what its tables say."""

import math

import pytest

from benchmarks.runtimes import quality
from benchmarks.runtimes.__main__ import speed_figures
from benchmarks.runtimes.datasets import Dataset


def test_speeds_are_medians_of_turns_after_a_warm_up():
    ours, theirs = iter([99, 1, 2, 4]), iter([99, 4, 5, 4])
    figures = speed_figures([ours.__next__, theirs.__next__], count=100, rounds=3)
    assert figures == ["50", "25", "2.00×", "1.00 to 4.00"]


def test_a_right_document_that_the_shortlist_missed_lowers_ndcg():
    dataset = Dataset([], [("q", ["wrong", "right"])], {"q": {"right": 1, "missed": 1}})
    ndcg = quality.measure("rank", dataset, lambda *_: [[(0, 2.0), (1, 1.0)]], in_float32=None)
    assert ndcg == pytest.approx((1 / math.log2(3)) / (1 + 1 / math.log2(3)))
