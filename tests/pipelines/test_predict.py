"""The predict stage adds scores to a file and keeps its rows and columns in every format."""

import csv
import datetime
import decimal
import functools
import json
import tracemalloc

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kmatch.inference.file_prediction import FilePredictor
from kmatch.settings.data import FileSettings
from kmatch.settings.stages import PredictSettings
from kmatch.tables import writing
from tests.support.refusals import refused

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "{=1}"]

read_workbook = functools.partial(pd.read_excel, engine="openpyxl")


class Lengths:
    """A model whose scores show which texts it was given."""

    symmetric = False

    @property
    def prediction_types(self):
        return {"score": float}

    def predict(self, pairs):
        return [{"score": len(a) + len(b) / 10} for a, b in pairs]


@pytest.fixture
def predict(tmp_path):
    """Scores a file, or the text of a CSV, and returns the report."""

    def run(source, output="out.jsonl", **reading):
        if isinstance(source, str):
            (tmp_path / "in.csv").write_text(source, "utf-8")
            source = tmp_path / "in.csv"
        settings = PredictSettings(
            model="unused", input_file=str(source), output_file=str(tmp_path / output)
        )
        columns = {"text_a": "asked", "text_b": "said"}
        return FilePredictor(settings, FileSettings(**reading), columns).write(Lengths())

    return run


def records(report):
    with report.output.open(encoding="utf-8") as file:
        return list(map(json.loads, file))


def json_lines(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("output", ["out.jsonl", "out.parquet"])
def test_a_glob_joins_its_files_by_their_columns_names(predict, tmp_path, output):
    (parts := tmp_path / "parts").mkdir()
    (parts / "1.csv").write_text("id,asked,said\nx,a,bb\n")
    rows = [{"said": "c", "asked": "ddd", "id": 7, "n": 5}, {"said": "", "asked": "e", "id": 8}]
    second = json_lines(parts / "2.jsonl", rows)
    report = predict(parts / "*", output)
    written = records(report) if "jsonl" in output else pq.read_table(report.output).to_pylist()
    assert list(written[0]) == ["id", "asked", "said", "n", "input_file", "score", "error"]
    assert [(str(row["id"]), row["asked"], row["n"], row["score"]) for row in written] == [
        ("x", "a", None, 1.2),
        ("7", "ddd", 5, 3.1),
        ("8", "e", None, None),
    ]
    assert [row["input_file"] for row in written] == [str(parts / "1.csv"), *[str(second)] * 2]
    assert f"line 2 of {second}: said is blank" in str(report)
    with refused("--output_file"):
        predict(parts / "*", "parts/1.csv")


def test_the_stage_writes_what_evaluate_did(stage, trained, exported, evaluated, tmp_path):
    pairs, expected = evaluated(trained(task="binary"))
    source = json_lines(tmp_path / "in.jsonl", [{"answer": b, "question": a} for a, b in pairs])
    model, output = exported(task="binary").parent, tmp_path / "new/out.csv"
    printed = stage("predict", model=model, input_file=source, output_file=output)
    assert f"Scored {len(pairs)} of {len(pairs)} rows" in printed
    written = pd.read_csv(output)
    added = ["score", "predicted_label", "probability_no", "probability_yes", "error"]
    assert list(written) == ["answer", "question", *added]
    assert list(written.score) == pytest.approx([row["score"] for row in expected], abs=1e-4)
    assert list(written.predicted_label) == [row["predicted_label"] for row in expected]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pd.read_csv),
        ("out.csv.gz", pd.read_csv),
        ("out.TSV", lambda path: pd.read_csv(path, sep="\t")),
        ("out.jsonl", lambda path: pd.read_json(path, lines=True)),
        ("out.json", pd.read_json),
        ("out.parquet", pd.read_parquet),
        ("out.xlsx", read_workbook),
    ],
)
def test_every_format_keeps_the_rows_and_columns(predict, tmp_path, name, read):
    rows = [
        {"id": 7, "said": 'a,"b"\n\tc', "asked": " 猫 "},
        {"id": -8, "said": "", "asked": "xy"},
        {"id": 9, "said": "z", "asked": "xyz"},
    ]
    written = (
        read(predict(json_lines(tmp_path / "in.jsonl", rows), name).output)
        .astype(object)
        .fillna("")
    )
    assert list(written) == ["id", "said", "asked", "score", "error"]
    assert written[["id", "said", "asked"]].to_dict("records") == rows
    assert list(written.score) == pytest.approx([1.8, "", 3.1])
    assert list(written.error) == ["", "said is blank", ""]


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.parquet", "out.xlsx"])
def test_a_header_alone_gives_an_empty_table(predict, name):
    report = predict("asked,said\n", name)
    assert report.scored == 0
    assert report.output.stat().st_size


def test_a_row_that_cannot_be_scored_keeps_its_place(predict):
    report = predict("asked,said\na,b\n,\nc,d,e\n\nff\nasked,said\nggg,h\n\n")
    assert [(row["score"], row["error"]) for row in records(report)] == [
        (1.1, None),
        (None, "asked is blank"),
        (None, "expected 2 cells but found 3, ending in ['e']"),
        (None, "said is blank"),
        (3.1, None),
    ]
    for fact in ("2 of 5 rows", "line 3: asked is blank", "1 (repeated header)"):
        assert fact in str(report)


def test_texts_under_unknown_names_need_a_flag_if_their_order_matters(predict, monkeypatch):
    content = "links,rechts\nIt is a cat.,It is a dog.\nWe sat down.,We stood up.\n"
    with refused("whether 'links' or 'rechts' is the query"):
        predict(content)
    assert predict(content, text_a_column="rechts").scored == 2
    monkeypatch.setattr(Lengths, "symmetric", True)
    assert predict(content).scored == 2


def test_odd_json_values(predict, tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_text(
        '{"asked": ["a"], "said": "b"}\n\n{"asked": null}\n{"asked": 12, "said": "\\ud83d"}\n'
        '{"asked": "a", "said": NaN, "tags": {"x": 1}}'
    )
    written = records(predict(path))
    assert [row["error"] or row["score"] for row in written] == [
        "asked holds a list value, not text",
        "asked is blank",
        2.1,
        "said is blank",
    ]
    assert [row["said"] for row in written] == ["b", None, "\ud83d", None]
    assert pd.read_parquet(predict(path, "out.parquet").output).tags[3] == '{"x": 1}'


def test_ragged_rows_are_kept_whole_where_positions_name_the_texts(predict):
    report = predict("1,a b.,c.\n2,d.,e.,note\n3,f.,g.\n", text_a_column="3", text_b_column="2")
    assert [(row["column_4"], row["score"]) for row in records(report)] == [
        ("", 2.4),
        ("note", 2.2),
        ("", 2.2),
    ]


def test_no_column_hides_another(predict):
    [row] = records(predict("asked,said,score,kmatch_score,x,x,error\na,b,1,2,3,4,5\n"))
    assert list(row.items())[2:] == [
        *zip(["score", "kmatch_score", "x", "x_", "error"], "12345", strict=True),
        ("kmatch_kmatch_score", 1.1),
        ("kmatch_error", None),
    ]


def test_text_cannot_become_a_formula(predict, tmp_path):
    rows = [{"asked": "a", "said": "b", "=name": text} for text in [*FORMULAS, "-1.5"]]
    source = json_lines(tmp_path / "in.jsonl", rows)
    with predict(source, "out.csv").output.open(newline="") as file:
        column = [row[2] for row in csv.reader(file)]
    assert column == ["'=name", *(f"'{text}" for text in FORMULAS[:-1]), "{=1}", "-1.5"]
    cells = openpyxl.load_workbook(predict(source, "out.xlsx").output).active["C"]
    assert [cell.value for cell in cells] == ["=name", *FORMULAS, "-1.5"]
    assert {cell.data_type for cell in cells} == {"s"}


def test_a_workbook_loses_no_digit_or_character(predict, tmp_path):
    row = {"asked": "a\x0bb", "said": "_x0041_", "id": 12345678901234567}
    workbook = predict(json_lines(tmp_path / "in.jsonl", [row]), "out.xlsx").output
    [read_back] = records(predict(workbook))
    assert [read_back[name] for name in row] == ["a\x0bb", "_x0041_", "12345678901234567"]


def test_parquet_keeps_its_types(predict, tmp_path):
    table = pa.table(
        {
            "asked": pa.array(["a", "b"]).dictionary_encode(),
            "said": ["c", None],
            "id": pa.array([None, 2], pa.int16()),
            "at": [datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)] * 2,
            "price": [decimal.Decimal("1.10")] * 2,
            "tags": [["x"], []],
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    written = pq.read_table(predict(tmp_path / "in.parquet", "out.parquet").output)
    assert written.select(table.column_names).equals(table)
    assert read_workbook(predict(tmp_path / "in.parquet", "out.xlsx").output).tags[0] == '["x"]'


@pytest.mark.parametrize(
    ("last_row", "name", "message"),
    [
        ('"open,quote', "out.csv", "line 3002"),
        ('"open,quote', "out.parquet", "line 3002"),
        ("a," + "b" * 32_768, "out.xlsx", "row 3,002 has over 32,767 characters"),
        ("a,b\na,b", "out.xlsx", "over 3,002 rows"),
    ],
    ids=range(4),
)
def test_a_late_failure_leaves_the_old_output(
    predict, tmp_path, monkeypatch, last_row, name, message
):
    monkeypatch.setattr(writing, "_XLSX_ROWS", 3002)
    (tmp_path / name).write_text("old")
    with refused(message):
        predict("asked,said\n" + "a,b\n" * 3000 + last_row, name)
    contents = {path.name: path.read_text()[:3] for path in tmp_path.iterdir()}
    assert contents == {"in.csv": "ask", name: "old"}


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("in.csv", "is the input"),
        ("link.csv", "is the input"),
        (".", "is a folder"),
        ("out.txt", "must end in"),
        ("out.xlsx.gz", "must end in"),
    ],
)
def test_wrong_outputs_are_refused(predict, tmp_path, output, message):
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    with refused(message):
        predict("asked,said\na,b\n", output)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(predict, tmp_path):
    def peak(rows):
        (tmp_path / "big.csv").write_text("asked,said\n" + "a question,an answer\n" * rows)
        tracemalloc.start()
        try:
            assert predict(tmp_path / "big.csv", "out.csv").scored == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30_000) < 1.2 * peak(6_000)
