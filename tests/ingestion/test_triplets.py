"""Triplets become a ranking task, and their wrong answers are never a label and never lost."""

import json

import numpy as np
import pandas as pd
import pytest

import kmatch
from kmatch.data.pairs import Pairs
from kmatch.ingestion.ingest import ingest_file
from kmatch.ingestion.sources import find_file_source
from kmatch.ingestion.teaching_pairs import read_unlabelled
from kmatch.settings.data import FileSettings
from kmatch.storage.run import Run
from tests.support.refusals import refused

HEADER = ["anchor", "positive", "negative"]
ROWS = [[f"Is it {n}?", f"It is {n}.", f"Not {n}, no.", f"Never {n}."] for n in range(40)]
TRIPLETS = [row[:3] for row in ROWS]
EXPECTED = [(query, text, int(not at)) for query, *texts in ROWS for at, text in enumerate(texts)]


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("anchor,positive,negative_1,negative_2", {}),
        ("query,pos,neg1,neg2", {}),
        ("question,answer,negative,hard_negative", {}),
        ("question,correct,wrong_1,wrong_2", {}),
        ("Frage,Antwort,negative_1,negative_2", {}),
        ("x,y,negative_1,negative_2", {"text_a_column": "x", "text_b_column": "y"}),
    ],
)
def test_each_answer_becomes_a_pair_on_its_line(read, header, flags):
    data = read([header.split(","), *ROWS], **flags)
    assert data.summary["task"] == "ranking"
    assert data.rows() == EXPECTED
    assert data.pairs().groups.tolist() == [n for n in range(40) for _ in range(3)]
    assert data.pairs().lines.tolist() == [n + 2 for n in range(40) for _ in range(3)]


def test_answers_may_be_lists_beside_their_scores(read, tmp_path):
    rows = [{"query": q, "pos": [p], "neg": n, "neg_scores": [0.2, 0.1]} for q, p, *n in ROWS]
    assert read(json_lines(rows), "in.jsonl").rows() == EXPECTED
    pd.DataFrame(rows).to_parquet(tmp_path / "saved.parquet")
    assert read((tmp_path / "saved.parquet").read_bytes(), "in.parquet").rows() == EXPECTED
    assert read([HEADER, *([q, p, json.dumps(n)] for q, p, *n in ROWS)]).rows() == EXPECTED


def test_no_pair_is_repeated_and_a_right_answer_wins(write, ingest):
    rows = [["q", "a", "b"], ["r", "a", "c"], ["Q", "a", "c"], ["q", "a", "c"], ["q", "b", ""]]
    dev = write([HEADER, *TRIPLETS], "dev.csv")
    data = ingest(train_file=write([HEADER, *rows, ["s", "", "d"]]), dev_file=dev)
    assert data.rows() == [
        ("q", "a", 1),
        ("r", "a", 1),
        ("r", "c", 0),
        ("Q", "c", 0),
        ("q", "b", 1),
    ]
    assert data.pairs().groups.tolist() == [0, 1, 1, 0, 0]
    assert data.pairs().lines.tolist() == [2, 3, 3, 4, 6]
    reasons = [(2, "negative that is also right"), (5, "repeated pair"), (7, "blank text")]
    assert sorted(data.left_out) == reasons


def test_dev_takes_whole_queries(write, ingest):
    rows = [[query, right, text] for query, right, *wrong in ROWS for text in wrong]
    data = ingest(train_file=write([HEADER, *rows]))
    assert sorted(data.rows() + data.rows("dev")) == sorted(EXPECTED)
    assert {row[0] for row in data.rows()}.isdisjoint(row[0] for row in data.rows("dev"))


def test_held_out_triplets_take_the_labels_of_train(write, ingest, tmp_path):
    train = write("question,answer,label\na,b,match\nc,d,other\n", "train.csv")
    held_out = write([HEADER, *TRIPLETS])
    data = ingest(train_file=train, dev_file=held_out, test_file=held_out)
    run = Run(data.folder.parent)
    ingest_file(find_file_source(held_out, FileSettings(), run), run, tmp_path / "new")
    for pairs in (data.pairs("dev"), data.pairs("test"), Pairs.open(tmp_path / "new")):
        assert [data.summary["labels"][int(at)] for at in pairs.labels] == ["match", "other"] * 40
    with refused("This task is regression"):
        ingest(
            train_file=write("text_a,text_b,label\na,b,.5\nc,d,1\ne,f,2", "r.csv"),
            dev_file=held_out,
        )


def test_a_teacher_scores_the_wrong_answers_too(read, tmp_path):
    run = Run(read([[*HEADER, "negative_2"], *ROWS]).folder.parent)
    assert list(read_unlabelled(run, [tmp_path / "pairs.csv"])) == [row[:2] for row in EXPECTED]


@pytest.mark.parametrize(
    ("header", "cells", "flags", "message"),
    [
        (HEADER, lambda n: [ROWS[n][2]], {"label_column": "negative"}, "holds texts, not labels"),
        (HEADER, lambda n: [ROWS[n][2]], {"text_b_column": "negative"}, "which column holds"),
        (HEADER, lambda n: [ROWS[n][2]], {"positive_label": "0"}, "does not apply"),
        (HEADER, lambda n: [ROWS[n][2]], {"task": "regression"}, "suit ranking"),
        (HEADER, lambda n: [f"sku{n}"], {"label_column": "3"}, "holds texts, not labels"),
        ([*HEADER, "neg2"], lambda n: ROWS[n][2:], {"text_b_column": "3"}, "are not matches"),
        (HEADER, lambda n: [n % 2], {}, "Pass --label_column"),
        (HEADER, lambda n: [1000 + n], {}, "Pass --label_column"),
        (HEADER, lambda n: [""], {}, "no wrong answer in 'negative'"),
        (HEADER, lambda n: [str(ROWS[n][2:])], {}, "line 2: negative holds a list that is not"),
        (["query", "negative"], lambda n: [], {}, "these pairs are not matches"),
        (["text_a", "text_b", "label"], lambda n: [ROWS[n][2]], {}, "holds texts, not labels"),
        (["query", "text", "negative", "label"], lambda n: [ROWS[n][2], n % 2], {}, "both a label"),
        ([], lambda n: [ROWS[n][2]], {"text_a_column": "1", "text_b_column": "2"}, "'negative'"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(read, header, cells, flags, message):
    with refused(message):
        read([header, *(row[:2] + cells(n) for n, row in enumerate(ROWS))], **flags)


def test_one_side_of_a_labelled_pair_may_be_named_as_wrong(read):
    data = read("wrong_spelling,right_spelling,label\nteh,the,1\nteh,ten,0\n")
    assert data.rows() == [("teh", "the", 1), ("teh", "ten", 0)]


def test_the_files_of_a_glob_must_be_alike(write, ingest, tmp_path):
    write([HEADER, *TRIPLETS], "part-1.csv")
    write([HEADER[:2], *(row[:2] for row in ROWS)], "part-2.csv")
    with refused("part-2.csv holds pairs with no labels, but .*part-1.csv holds triplets"):
        ingest(train_file=str(tmp_path / "part-*"))


@pytest.mark.slow
def test_python_trains_on_triplets_and_evaluate_points_at_their_lines(
    stage, write, tiny_backbone, tmp_path
):
    rows = [{"query": q, "positive": p, "negatives": np.array(n)} for q, p, *n in ROWS]
    run = Run(tmp_path / "run")
    flags = {"matcher": "sbert", "backbone": tiny_backbone, "max_steps": 1, "run_dir": run.root}
    kmatch.train(pd.DataFrame(rows[:30]), dev=rows[30:], **flags)
    found = [pair for split in ("train", "dev") for pair in Pairs.open(run.pairs_of(split))]
    assert found == [row[:2] for row in EXPECTED]

    stage("evaluate", run_dir=run.root, input_file=write([HEADER, *TRIPLETS]))
    [path] = run.root.glob("eval/files/*/predictions.jsonl")
    predictions = [json.loads(line) for line in path.read_text().splitlines()]
    assert [(row["line"], row["text_b"]) for row in predictions] == [
        (line, text) for line, row in enumerate(TRIPLETS, 2) for text in row[1:]
    ]
