"""Ranking metrics agree with trec_eval, and with brute force over all orders of ties."""

import itertools
import json
import math
import os
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import pytrec_eval

from kmatch.metrics.ranking import ranking_metrics

pytestmark = pytest.mark.filterwarnings("error")

TREC_NAMES = {"map": "map", "mrr": "recip_rank", "ndcg@10": "ndcg_cut_10", "p@1": "P_1"}
COUNTS_QUERY = {
    "answerable": any,
    "mixed": lambda grades: any(grades) and not all(grades),
    "all": lambda grades: True,
}


def random_case(seed):
    """Graded labels in shuffled rows, under sparse ids, with 1 to about 30 rows a query."""
    rng = np.random.default_rng(seed)
    groups = 7 * rng.geometric(0.05, size=600) - 50
    labels = rng.choice(4, size=600, p=[0.55, 0.25, 0.1, 0.1])
    return labels, rng.permutation(600) / 8, groups


def trec_eval(labels, scores, groups, rule):
    grades, run = defaultdict(dict), defaultdict(dict)
    for row, (label, score, group) in enumerate(zip(labels, scores, groups, strict=True)):
        grades[str(group)][str(row)] = int(label)
        run[str(group)][str(row)] = float(score)
    results = pytrec_eval.RelevanceEvaluator(grades, set(TREC_NAMES.values())).evaluate(run)
    kept = [results[query] for query in grades if COUNTS_QUERY[rule](grades[query].values())]
    means = {ours: fmean(each[theirs] for each in kept) for ours, theirs in TREC_NAMES.items()}
    counts = {"queries": len(kept), "total_queries": len(grades), "pairs": len(labels)}
    return {**means, **counts, "ranking_queries": rule}


def metrics_of_one_order(grades):
    def dcg(ordered):
        return sum(grade / math.log2(rank + 1) for rank, grade in enumerate(ordered[:10], 1))

    right_ranks = [rank for rank, grade in enumerate(grades, 1) if grade > 0]
    return {
        "map": fmean(found / rank for found, rank in enumerate(right_ranks, 1)),
        "mrr": 1 / right_ranks[0],
        "ndcg@10": dcg(grades) / dcg(sorted(grades, reverse=True)),
        "p@1": grades[0] > 0,
    }


def mean_over_all_orders(ties):
    orders = itertools.product(*map(itertools.permutations, ties))
    results = [metrics_of_one_order(sum(order, ())) for order in orders]
    return {name: fmean(result[name] for result in results) for name in TREC_NAMES}


@pytest.mark.parametrize("rule", COUNTS_QUERY)
@pytest.mark.parametrize("seed", range(5))
def test_without_ties_every_metric_equals_trec_eval(seed, rule):
    case = random_case(seed)
    assert ranking_metrics(*case, rule) == pytest.approx(trec_eval(*case, rule), abs=1e-12)


@pytest.mark.parametrize(
    "ties",  # The grades in each tie, from the best score down.
    [
        [(1, 0, 0, 0, 0)],
        [(1, 2, 3)],
        [(0, 0), (1, 2, 0, 0, 1), (1, 0)],
        [(2,), (0, 1, 1, 0), (0,), (3, 0)],
        [(0, 1), (0, 0), (0,), (1,), (0, 2), (3, 0, 0, 1), (1,)],  # One straddles rank 10.
    ],
)
def test_ties_get_the_mean_over_all_their_orders(ties):
    labels = [grade for tie in ties for grade in tie]
    scores = [-place for place, tie in enumerate(ties) for _ in tie]
    # The same query twice, since a tie must not reach from one query into the next.
    metrics = ranking_metrics(labels * 2, scores * 2, np.repeat([0, 1], len(labels)))
    for name, expected in mean_over_all_orders(ties).items():
        assert metrics[name] == pytest.approx(expected, abs=1e-12), name


def test_row_order_changes_nothing():
    labels, scores, groups = random_case(0)
    labels, scores = labels / 7, scores // 25
    expected = ranking_metrics(labels, scores, groups)
    for order in (np.argsort(-labels), np.random.default_rng(1).permutation(len(labels))):
        assert ranking_metrics(labels[order], scores[order], groups[order]) == expected


def test_a_tie_too_large_to_count_the_orders_of():
    size = 20_000
    metrics = ranking_metrics(np.arange(size) % 2, np.zeros(size), np.zeros(size, int))
    # Each place is nearly a coin toss, and the sum of 1 / (rank * 2 ** rank) is log 2.
    assert metrics["mrr"] == pytest.approx(math.log(2), abs=1e-4)
    assert metrics["map"] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    ("labels", "scores", "rule", "counted"),
    [
        ([0, 0], [1, 2], "answerable", 0),
        ([1, 2], [1, 2], "mixed", 0),
        ([], [], "all", 0),
        ([0, 1], [1, np.nan], "all", 1),
    ],
)
def test_undefined_metrics_are_none(labels, scores, rule, counted):
    metrics = ranking_metrics(labels, scores, [0] * len(labels), rule)
    metrics = json.loads(json.dumps(metrics, allow_nan=False))
    assert [metrics[name] for name in TREC_NAMES] == [None] * 4
    assert metrics["queries"] == counted


def test_an_unknown_rule_is_refused():
    with pytest.raises(ValueError, match=r"answerable.*'clean'"):
        ranking_metrics([1], [0.5], [0], "clean")


@pytest.mark.skipif(
    not os.environ.get("KMATCH_BENCHMARK_DATA"), reason="KMATCH_BENCHMARK_DATA is not set"
)
@pytest.mark.parametrize(
    ("rule", "queries", "trec_map", "trec_mrr"),
    [
        ("mixed", 237, 0.6190, 0.6281),
        ("answerable", 243, 0.6284, 0.6373),
        ("all", 633, 0.2412, 0.2447),
    ],
)
def test_the_wikiqa_papers_run_gets_trec_evals_values(rule, queries, trec_map, trec_mrr):
    folder = Path(os.environ["KMATCH_BENCHMARK_DATA"]) / "wikiqa"
    groups, labels = np.loadtxt(folder / "WikiQA-test.ref", int, usecols=(0, 3), unpack=True)
    scores = np.loadtxt(folder / "emnlp-table" / "WikiQA.CNN.test.rank", usecols=4)
    metrics = ranking_metrics(labels, scores, groups, rule)
    assert metrics["queries"] == queries
    assert (metrics["map"], metrics["mrr"]) == pytest.approx((trec_map, trec_mrr), abs=5e-5)
