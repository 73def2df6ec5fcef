"""Matching pairs with no labels gain wrong answers as they are ingested."""

import json
import random
import subprocess
import sys

import pytest

from kmatch.ingestion.summary import describe
from tests.support.refusals import refused

HEADER = ["question", "answer"]
_RANDOM, _WORDS = random.Random(0), [f"w{n}" for n in range(60)]
PAIRS = [tuple(" ".join(_RANDOM.sample(_WORDS, size)) for size in (6, 12)) for _ in range(80)]


def matches(data, split):
    return {(question, answer) for question, answer, label in data.rows(split) if label}


def texts(data, split):
    return {text for row in data.rows(split) for text in row[:2]}


@pytest.mark.parametrize("flags", [{}, {"dev_fraction": 0.3}])
def test_the_splits_are_those_of_the_mine_stage_in_any_row_order(
    stage, write, ingest, tmp_path, flags
):
    stage("mine", input_file=write([HEADER, *PAIRS]), output_dir=tmp_path / "mined", **flags)
    data = ingest(train_file=write([HEADER, *reversed(PAIRS)]), **flags)
    assert data.summary["task"] == "ranking"
    for split in ("train", "dev"):
        lines = (tmp_path / f"mined/{split}.jsonl").read_text().splitlines()
        mined = [tuple(json.loads(line).values())[:3] for line in lines]
        assert sorted(data.rows(split)) == sorted(mined)


def test_train_holds_no_text_of_a_dev_match(write, ingest):
    pairs = PAIRS + [(f"again {question[::-1]}", answer) for question, answer in PAIRS]
    data = ingest(train_file=write([HEADER, *pairs]))
    assert matches(data, "train") | matches(data, "dev") == set(pairs)
    assert texts(data, "train").isdisjoint(text for pair in matches(data, "dev") for text in pair)


def test_each_pair_points_at_the_file_and_line_of_its_question(write, ingest, tmp_path):
    parts = [PAIRS[:50], [*PAIRS[50:], PAIRS[0], ("Unanswered", "")]]
    files = {write([HEADER, *part], f"part-{n}.csv"): part for n, part in enumerate(parts)}
    data = ingest(train_file=str(tmp_path / "part-*"))
    assert sorted(data.left_out) == [(32, "repeated pair"), (33, "blank text")]
    for name, split in data.summary["splits"].items():
        origins = [files[file] for file, count in split["files"].items() for _ in range(count)]
        asked = [part[n - 2][0] for part, n in zip(origins, data.pairs(name).lines, strict=True)]
        assert asked == [row[0] for row in data.rows(name)]


def test_the_summary_says_what_was_mined(write, ingest):
    data = ingest(train_file=write([HEADER, *PAIRS]))
    train, dev = describe(data.summary).splitlines()[3:5]
    assert "every row counts as a match" in train
    assert f"gave {6 * len(matches(data, 'train'))} wrong answers" in train
    assert f"gave {19 * len(matches(data, 'dev'))} wrong answers" in dev


def test_held_out_files_are_mined_only_if_they_lack_labels_and_stay_out_of_train(write, ingest):
    judged = [(*PAIRS[0], 1), (PAIRS[0][0], "something else", 0)]
    data = ingest(
        train_file=write([HEADER, *PAIRS[:71]]),
        dev_file=write([[*HEADER, "label"], *judged], "dev.csv"),
        test_file=write([HEADER, *PAIRS[70:]], "test.csv"),
    )
    assert data.rows("dev") == judged
    assert (matches(data, "test"), len(data.rows("test"))) == (set(PAIRS[70:]), 200)
    assert matches(data, "train") == set(PAIRS[1:70])
    assert texts(data, "train").isdisjoint(answer for _, answer in PAIRS[70:])
    assert data.left_out == [(2, "held-out query"), (72, "held-out query")]


def test_a_dev_file_with_no_labels_is_refused_beside_a_labelled_train(write, ingest):
    train = write("question,answer,label\na,b,1\nc,d,0\n", "train.csv")
    with refused("pairs.csv has two texts but no label column"):
        ingest(train_file=train, dev_file=write([HEADER, *PAIRS]))


def with_column(name, cell):
    return [[*HEADER, name], *([*pair, cell(n)] for n, pair in enumerate(PAIRS))]


@pytest.mark.parametrize(
    ("name", "cell"), [("faq_id", str), ("qid", str), ("", str), ("topic", lambda n: "ab"[n % 2])]
)
def test_a_column_that_cannot_be_a_label_is_ignored(write, ingest, name, cell):
    data = ingest(train_file=write(with_column(name, cell)))
    assert matches(data, "train") | matches(data, "dev") == set(PAIRS)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("Urteil", lambda n: ["gut", "schlecht"][n % 2]),
        ("sim", lambda n: n / 80),
        ("votes", str),
        ("checked", lambda n: ""),
        ("category", lambda n: n % 2),
        ("negative_id", str),
    ],
)
def test_a_column_that_may_be_a_label_is_asked_about(write, ingest, name, cell):
    with refused("Pass --label_column"):
        ingest(train_file=write(with_column(name, cell)))


@pytest.mark.parametrize("flags", [{}, {"task": "regression"}, {"task": "ranking"}])
def test_labels_that_are_all_equal_are_refused(write, ingest, flags):
    with refused("every training pair has the label '1'.* remove the label column"):
        ingest(train_file=write(with_column("label", lambda n: 1)), **flags)


def test_mining_at_ingest_needs_no_tensorflow(write, tmp_path):
    code = (
        "import pathlib, sys; sys.modules.update(tensorflow=None, keras=None); "
        "from kmatch.ingestion import ingest, sources; "
        "source = sources.find_source(sources.DataSettings(train_file=sys.argv[1])); "
        "ingest.ingest_pairs(source, pathlib.Path(sys.argv[2]))"
    )
    arguments = [write([HEADER, *PAIRS]), tmp_path / "data"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
