"""Splitting off a dev set is stable, loses no row and keeps related pairs together."""

import random

import pytest

from tests.support.refusals import refused

HEADER = ["text_a", "text_b", "label"]


def pairs(start, stop):
    return [[f"left {n}", f"right {n}", n % 2] for n in range(start, stop)]


def test_dev_is_about_the_fraction_and_no_row_is_lost(write, ingest):
    rows = pairs(0, 3000)
    data = ingest(train_file=write([HEADER, *rows]), dev_fraction=0.2)
    assert 520 < len(data.rows("dev")) < 680
    assert sorted(data.rows() + data.rows("dev")) == sorted(map(tuple, rows))
    for split in ("train", "dev"):
        assert data.rows(split) == [tuple(rows[line - 2]) for line in data.pairs(split).lines]


def test_added_rows_do_not_move_old_ones(write, ingest):
    old = pairs(0, 1000)
    before = ingest(train_file=write([HEADER, *old]))
    reversed_pairs = [[b, a, label] for a, b, label in old[:300]]
    after = ingest(train_file=write([HEADER, *pairs(1000, 1500), *old[::-1], *reversed_pairs]))
    assert set(before.rows("dev")) == set(after.rows("dev")) & set(map(tuple, old))


def test_queries_duplicates_and_reversed_pairs_stay_together(write, ingest):
    rows = pairs(0, 300)
    rows += [[b, a, y] for a, b, y in rows] + [[a.upper(), b + "?", y] for a, b, y in rows] + rows
    random.Random(0).shuffle(rows)
    data = ingest(train_file=write([HEADER, *rows]))
    train, dev = ({a.split()[1] for a, _, _ in data.rows(split)} for split in ("train", "dev"))
    assert dev and not train & dev


def test_a_group_stays_together_though_its_query_is_reworded(write, ingest):
    rows = [[f"query {n} {k}", f"answer {k}", int(k == 0), n] for n in range(80) for k in range(3)]
    data = ingest(train_file=write([[*HEADER, "qid"], *rows]))
    groups = data.pairs("dev").groups.tolist()
    assert groups and groups == [row // 3 for row in range(len(groups))]
    assert any("more than one query text" in warning for warning in data.summary["warnings"])


@pytest.mark.parametrize("size", [6, 7, 10, 20, 40])
def test_a_small_file_gives_both_classes_to_both_splits(size, write, ingest):
    for start in range(0, 500, 100):
        data = ingest(train_file=write([HEADER, *pairs(start, start + size)]))
        assert set(data.pairs().labels) == set(data.pairs("dev").labels) == {0, 1}
        assert "too few to trust" in data.summary["warnings"][-1]


def test_train_keeps_every_class(write, ingest):
    rows = [[f"left {n}", "right", f"class {min(n, 40 + n % 2)}"] for n in range(100)]
    assert len(set(ingest(train_file=write([HEADER, *rows])).pairs().labels)) == 42


def test_a_file_with_few_queries_is_split_by_pair_and_says_so(write, ingest):
    rows = [[f"topic {n % 3}", f"text {n}", n % 2] for n in range(600)]
    data = ingest(train_file=write([HEADER, *rows]))
    assert 30 < len(data.rows("dev")) < 90
    assert any("too few separate queries" in warning for warning in data.summary["warnings"])


def test_one_query_cannot_be_split(write, ingest):
    rows = [["query", f"text {n}", n % 2] for n in range(20)]
    with refused("--dev_file"):
        ingest(train_file=write([HEADER, *rows]), task="ranking")
