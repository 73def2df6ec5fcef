import contextlib
import csv
import gzip
import io
import json
import random
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from kmatch.data.files import MAX_CELL_LENGTH
from kmatch.data.table import open_table
from kmatch.errors import UserError
from kmatch.settings.data import FileSettings

NAMES = ["text_a", "text_b", "label"]
ROWS = [["Is it open?", "We open at nine.", 1], ["Is it free?", "Ask the café.", 0]]
PIECES = [
    *'"",,;|\t\n \'\\#',
    "\r\n",
    "NA",
    "null",
    "007",
    "1,5",
    "word",
    "é",
    "花呗",
    "😀",
    "\u2028",
]


def delimited(rows, **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows([NAMES, *rows])
    return text.getvalue().encode()


def objects(rows):
    return [dict(zip(NAMES, row, strict=True)) for row in rows]


def parquet(rows):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects(rows)), file)
    return file.getvalue()


def workbook(rows, edit=lambda book: None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [NAMES, *rows]:
        book.active.append(row)
    edit(book)
    book.save(file)
    return file.getvalue()


WRITERS = {
    "comma.csv": delimited,
    "quoted.csv": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "semicolon.csv": lambda rows: delimited(rows, delimiter=";"),
    "pipe.txt": lambda rows: delimited(rows, delimiter="|"),
    "pairs.tsv": lambda rows: delimited(rows, delimiter="\t"),
    "pairs.json": lambda rows: json.dumps(objects(rows), indent=1).encode(),
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": objects(rows)}).encode(),
    "lines.json": lambda rows: "\n".join(map(json.dumps, objects(rows))).encode(),
    "pairs.jsonl": lambda rows: "".join(
        json.dumps(item, ensure_ascii=False) + "\n" for item in objects(rows)
    ).encode(),
    "pairs.parquet": parquet,
    "pairs.xlsx": workbook,
}


def random_rows(rng, pieces=PIECES):
    def text():
        inner = "".join(rng.choices(pieces, k=rng.randint(1, 8))).strip()
        return inner or "NA"

    return [[text(), text(), row % 2] for row in range(rng.randint(2, 12))]


@pytest.mark.parametrize("name", WRITERS)
def test_random_tables_read_back_equal(name, write):
    rng = random.Random(name)
    # XML cannot keep a carriage return as it is.
    pieces = [piece for piece in PIECES if not (name.endswith("xlsx") and "\r" in piece)]
    for _ in range(15 if name.endswith("xlsx") else 60):
        rows = random_rows(rng, pieces)
        table = open_table(Path(write(WRITERS[name](rows), name)), FileSettings())
        assert table.names == NAMES
        assert [[a, b, int(label)] for _, (a, b, label) in table.rows()] == rows


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_is_ingested_gzipped(name, read):
    assert read(gzip.compress(WRITERS[name](ROWS)), f"{name}.gz").rows() == list(map(tuple, ROWS))


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_files_give_a_result_or_a_clear_error(name, read):
    rng = random.Random(name)
    for _ in range(40):
        content = bytearray(WRITERS[name](random_rows(rng)))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content) + 1)
            content[at : at + rng.choice([0, 1, 1, 20])] = rng.choice([*PIECES, "", "\0"]).encode()
        with contextlib.suppress(UserError):
            read(bytes(content), name)


def test_random_unquoted_tsv_keeps_every_row(write):
    rng = random.Random(0)
    for _ in range(200):
        rows = [
            [rng.choice(['"a', 'a"', '"a" b', "a, b", '5" nail']) for _ in "ab"] + [str(row % 2)]
            for row in range(rng.randint(2, 5))
        ]
        path = write("".join("\t".join(row) + "\n" for row in [NAMES, *rows]), "pairs.tsv")
        read_back = [cells for _, cells in open_table(Path(path), FileSettings()).rows()]
        assert read_back == rows


def test_a_tsv_of_long_cells_is_not_taken_for_a_csv(read):
    rows = [["Why?", "One, two\n" * 9 + "end", 1], ["How?", "Three, four\n" * 9 + "end", 0]]
    assert read(delimited(rows, delimiter="\t")).rows() == list(map(tuple, rows))


def test_lines_are_those_of_the_file(read):
    data = read('text_a,text_b,label\na,"two\nlines",1\n\nc,d,0\n')
    assert data.pairs().lines.tolist() == [2, 5]


def test_a_key_that_appears_late_is_a_column(write):
    lines = [{"a": "x"}] * 600 + [{"a": "y", "note": [1]}]
    path = write("\n".join(map(json.dumps, lines)), "pairs.jsonl")
    table = open_table(Path(path), FileSettings())
    assert table.names == ["a", "note"]
    assert list(table.rows())[-1] == (601, ["y", [1]])


def test_a_merged_cell_belongs_to_each_of_its_rows(read):
    content = workbook(ROWS, lambda book: book.active.merge_cells("A2:A3"))
    assert [row[0] for row in read(content, "pairs.xlsx").rows()] == ["Is it open?"] * 2


def test_a_second_table_in_a_workbook_needs_a_choice(read):
    content = workbook(ROWS, lambda book: book.create_sheet("Old", 0).append(NAMES))
    with pytest.raises(UserError, match=r"--sheet.*'Old', 'Sheet'"):
        read(content, "pairs.xlsx")
    assert len(read(content, "pairs.xlsx", sheet="Sheet").rows()) == 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_encodings_are_named_and_never_guessed(encoding, read):
    content = delimited(ROWS).decode().encode(encoding)
    with pytest.raises(UserError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding).rows() == list(map(tuple, ROWS))


HEADER = "text_a,text_b,label\n"
REFUSALS = {
    "empty.csv": ("\n\n", "is empty"),
    "header.csv": (HEADER, "no rows below the header"),
    "open.csv": (HEADER + 'a,b,1\n"c,d,0\ne,f,1\n', "line 3: a cell opens with a quote"),
    "comma.csv": (HEADER + "a,b,1\nwell, c,d,0\ne,f,0", "line 3: expected 3 cells but found 4"),
    "long.csv": (HEADER + "a,b,1\n" + "x" * (MAX_CELL_LENGTH + 1) + ",b,0", "line 3.*limit"),
    "long.json": (json.dumps(objects([["x" * (MAX_CELL_LENGTH + 1), "b", 1]])), "line 1.*limit"),
    "cut.csv.gz": (gzip.compress(delimited(ROWS))[:-9], "not a whole gzip"),
    "cut.jsonl": ('{"a": 1}\n{"a": ', "line 2: expected one whole JSON object"),
    "deep.json": ("[" * 100_000, "not valid JSON"),
    "columns.json": ('{"text_a": {"0": "a"}}', 'orient="records"'),
    "nested.json": (json.dumps(objects([["a", ["b", "c"], 1]])), "'text_b', but found a list"),
    "half.json": (json.dumps(objects([["a", "\ud83d", 1]])), "line 1.*surrogate"),
    "text.parquet": (HEADER, "cannot be read as Parquet"),
    "text.xlsx": (HEADER, "cannot be read as XLSX"),
    "old.xls": (HEADER, r"does not read \.xls"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(name, read, tmp_path):
    content, cause = REFUSALS[name]
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read(content, name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
