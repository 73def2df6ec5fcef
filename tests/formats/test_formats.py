"""Each file format reads back what was written, and a damaged file gives a clear error."""

import contextlib
import csv
import gzip
import io
import json
import random
import subprocess
import sys
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from kmatch.errors import UserError
from kmatch.formats.files import MAX_CELL_LENGTH, MAX_LINE_LENGTH
from kmatch.settings.data import FileSettings
from kmatch.tables.table import open_table
from kmatch.tables.writing import write_table
from tests.support.refusals import refused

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
    with refused(r"--sheet.*'Old', 'Sheet'"):
        read(content, "pairs.xlsx")
    assert len(read(content, "pairs.xlsx", sheet="Sheet").rows()) == 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-32", "utf-16-le"])
def test_encodings_are_named_and_never_guessed(encoding, read):
    content = delimited(ROWS).decode().encode(encoding)
    with refused("--encoding"):
        read(content)
    assert read(content, encoding=encoding).rows() == list(map(tuple, ROWS))


@pytest.mark.parametrize("name", ["comma.csv", "pairs.tsv", "pairs.json", "pairs.jsonl"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_the_encoding(name, encoding, read):
    content = ("\ufeff" + WRITERS[name](ROWS).decode()).encode(encoding)
    assert read(content, name).rows() == list(map(tuple, ROWS))


def test_lines_and_characters_survive_the_chunks_of_a_long_file(write):
    # The rows have an odd size, so that some chunk ends at each place in a row.
    rows = [["é花", "😀", 1]] * 80_000
    table = open_table(Path(write(delimited(rows))), FileSettings())
    assert list(table.records) == [(line, ["é花", "😀", "1"]) for line in range(2, 80_002)]


def test_a_file_that_two_separators_fit_needs_a_choice(write):
    path = Path(write("Is it open?;We open,at nine.\nIs it free?;Ask,the café.\n"))
    with refused("--separator=semicolon or --separator=comma"):
        open_table(path, FileSettings())
    table = open_table(path, FileSettings(separator="semicolon"))
    assert table.sample == [["Is it open?", "We open,at nine."], ["Is it free?", "Ask,the café."]]


@pytest.mark.parametrize("header", ["", "Frage,Antwort,Urteil\n"])
def test_bars_in_every_text_do_not_outvote_the_commas(header, read):
    rows = [(f"Mug {at} | Kitchen | Shop", f"Cup {at} | Home | Store", at % 2) for at in range(9)]
    assert read(header + "".join(f"{a},{b},{label}\n" for a, b, label in rows)).rows() == rows


def test_times_in_nanoseconds_pass_through_parquet_without_pandas(tmp_path):
    nanoseconds = pyarrow.timestamp("ns")
    columns = {
        "text": ["a", "b"],
        "at": pyarrow.array([1_700_000_000_123_456_789, None], nanoseconds),
        "took": pyarrow.array([1, 2000], pyarrow.duration("ns")),
        "seen": pyarrow.array([[1], []], pyarrow.list_(nanoseconds)),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "in.parquet")
    script = """
import pathlib, sys
class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPandas())
from kmatch.tables import table, writing
from kmatch.settings.data import FileSettings
folder = pathlib.Path(sys.argv[1])
for name in ("out.parquet", "out.csv"):
    read = table.open_table(folder / "in.parquet", FileSettings())
    rows = (cells for _, cells in read.rows())
    writing.write_table(folder / name, read.names, rows, lambda: writing.column_types(read))
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    given, written = (pyarrow.parquet.read_table(tmp_path / f"{n}.parquet") for n in ("in", "out"))
    assert written.equals(given)
    assert "2023-11-14 22:13:20.123456789" in (tmp_path / "out.csv").read_text()


FORMULAS = [
    *("=1+1", "\t=2+2", "\r=A1", "＝1+1", "@SUM(A1)", "@SUM (A1)", "+A1", "-2+3", "-(A1*2)"),
    *("+cmd|' /C calc'!A0", "-2+3+cmd|' /C calc'!A0", "+Sheet2!A1", '-1+HYPERLINK("x")', "'=1"),
]
PLAIN_TEXTS = [
    *("+44 000 000", "+44 (0)20 000", "-", "- my order", "- my order (late)!", "-5", "-1e-5"),
    *("+1 to this", "@desk where is it?", "'tis so", "'-", "a=b"),
]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_only_formulas_are_guarded_and_reading_restores_them(name, tmp_path):
    rows = [[text, "b"] for text in FORMULAS + PLAIN_TEXTS]
    write_table(tmp_path / name, NAMES[:2], rows, list)
    with (tmp_path / name).open(encoding="utf-8", newline="") as file:
        _, *saved = csv.reader(file, delimiter="," if name == "out.csv" else "\t")
    assert [text for text, _ in saved] == [f"'{text}" for text in FORMULAS] + PLAIN_TEXTS
    assert [cells for _, cells in open_table(tmp_path / name, FileSettings()).rows()] == rows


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
    "nested.json": (json.dumps(objects([["a", ["b", "c"], 1]])), "text_b holds a list value"),
    "half.json": (json.dumps(objects([["a", "\ud83d", 1]])), "line 1.*surrogate"),
    "text.parquet": (HEADER, "cannot be read as Parquet"),
    "text.xlsx": (HEADER, "cannot be read as XLSX"),
    "book.csv": (workbook(ROWS), r"an XLSX workbook.*end in \.xlsx"),
    "table.csv": (parquet(ROWS), r"end in \.parquet"),
    "packed.csv": (gzip.compress(delimited(ROWS)), r"Add \.gz"),
    "endless.csv.gz": (  # It is cut short, which only a reader that goes past the limit would find.
        gzip.compress(HEADER.encode() + b"a" * (MAX_LINE_LENGTH + 2_000_000), 1)[:-9],
        "line 2: the line is over the limit",
    ),
    "wide.csv": (HEADER + "a," * 20_000, "line 2.*limit of 16,384 columns"),
    "keys.jsonl": ("".join(f'{{"k{at}": 1}}\n' for at in range(4000)), "limit of 100 cells"),
    "old.xls": (HEADER, r"does not read \.xls"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(name, read, tmp_path):
    content, cause = REFUSALS[name]
    with refused(f"{name}.*{cause}"):
        read(content, name)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [name]
