"""A table reads the same however it was saved, and every line is accounted for."""

from pathlib import Path

import pytest

from kmatch.settings.data import FileSettings
from kmatch.tables.columns import Columns, find_columns
from kmatch.tables.table import open_table
from tests.support.refusals import refused

HEADER = "question,answer,label\n"
BODY = "Is it open?,We open at nine.,1\nIs it free?,Ask the café.,0\nNA,007,0\n"
EXPECTED = [
    ("Is it open?", "We open at nine.", 1),
    ("Is it free?", "Ask the café.", 0),
    ("NA", "007", 0),
]
INDEXED = "".join(f"{row},{line}\n" for row, line in enumerate(BODY.splitlines()))

SAVED_AS = {
    "byte-order mark": "\ufeff" + HEADER + BODY,
    "CRLF": (HEADER + BODY).replace("\n", "\r\n"),
    "CR": (HEADER + BODY).replace("\n", "\r"),
    "separator hint": "sep=;\n" + (HEADER + BODY).replace(",", ";"),
    "Markdown fence": "```csv\n" + HEADER + BODY + "```\n",
    "spaces": (HEADER + BODY).replace(",", ", ").replace("007", '"007"'),
    "title": "Support pairs\nExported, 3 May\n\n" + HEADER + BODY,
    "title as wide as the table": "Support pairs,3 May,2024\n" + HEADER + BODY,
    "padded title": "Support pairs,,\n,,\n" + HEADER + BODY,
    "padded title and no header": "Support pairs,,\n" + BODY,
    "no header": BODY,
    "other case": " QUESTION ,Answer,LABEL\n" + BODY,
    "other language": "Frage,Antwort,Urteil\n" + BODY,
    "numbered columns": "0,1,2\n" + BODY,
    "index column": "," + HEADER + INDEXED,
    "title, index and other language": "Paare,,,\n,Frage,Antwort,Urteil\n" + INDEXED,
    "trailing separators": HEADER + BODY.replace("\n", ",\n"),
    "empty rows": HEADER + BODY.replace("\n", "\n,,\n\n"),
    "joined files": HEADER + BODY.replace("NA,", "\ufeff" + HEADER + "NA,"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_same_table_however_it_was_saved(form, read):
    assert read(SAVED_AS[form]).rows() == EXPECTED


def test_every_line_is_stored_or_left_out_with_a_reason(read):
    lines = ["Pairs", "qid,query,text,label", "1,a,b,1", "", "1,a,,0", "1,a,c,", ",a,d,0"]
    lines += ["1,a,e,skip", "qid,query,text,label", "1,a,f,0", "Total: 6"]
    data = read("\n".join(lines), ignore_label=("SKIP",))
    assert data.pairs().lines.tolist() == [3, 10]
    assert data.left_out == 2 * [
        (1, "above the table"),
        (4, "empty row"),
        (5, "blank text"),
        (6, "blank label"),
        (7, "blank group"),
        (8, "ignored label"),
        (9, "repeated header"),
        (11, "blank text"),
    ]
    assert sum(data.summary["splits"]["train"]["left_out"].values()) == 8
    assert "train: left out 4 rows" in data.summary["warnings"][0]


def test_a_first_row_with_a_blank_is_not_a_title(read):
    assert read("Is it far?,No.,\n" + BODY).left_out[0] == (1, "blank label")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("label,Sentence 2,Sentence 1,note", Columns(2, 1, 0)),
        ("score,hypothesis,premise,gold_label", Columns(2, 1, 3)),
        ("QuestionID,Sentence,Question,Label", Columns(2, 1, 3, 0)),
        ("id,text,summary,label", Columns(1, 2, 3)),
    ],
)
def test_columns_are_found_by_name(header, expected, write):
    table = open_table(Path(write(f"{header}\n1,Some words.,More words.,1\n")), FileSettings())
    assert find_columns(table, FileSettings()) == expected


def test_ambiguous_columns_are_shown_with_the_flags_to_pass(read):
    content = "title,body,reply,ok\nLate,It is late.,Sorry.,1\nLost,It is lost.,Hello.,0\nA,B,C,0"
    with refused(r"(?s)--text_a_column and --text_b.*2\. body: 'It is late"):
        read(content)
    assert read(content, text_a_column="Body", text_b_column="3").rows()[0][:2] == (
        "It is late.",
        "Sorry.",
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"label_column": "verdict"}, "no columns match --label_column=verdict"),
        ({"label_column": "4"}, "no columns match --label_column=4"),
        ({"text_a_column": "1", "text_b_column": "question"}, "already has another role"),
    ],
)
def test_a_wrong_column_flag_is_refused(flags, message, read):
    with refused(message):
        read(HEADER + BODY, **flags)


def test_two_columns_of_one_name_need_a_choice(read):
    with refused("more than one column could be label"):
        read("question,answer,label,Label\na,b,1,0\nc,d,0,1\n")


@pytest.mark.parametrize(
    "content", ["red shoe,crimson shoe\nblue hat,navy cap\n", "red shoe,a shoe\nWhy?,Because.\n"]
)
def test_a_row_that_may_be_a_header_needs_a_choice(content, write):
    path = Path(write(content))
    with refused("--header=yes or --header=no"):
        open_table(path, FileSettings())
    assert len(list(open_table(path, FileSettings(header="no")).rows())) == 2
    assert len(list(open_table(path, FileSettings(header="yes")).rows())) == 1


def test_an_unlabelled_file_streams_with_all_its_columns(write):
    path = Path(write("id,Frage,Antwort\n007, Why? ,Because.\n008,How?\n"))
    table = open_table(path, FileSettings())
    assert find_columns(table, FileSettings(), labelled=False) == Columns(1, 2)
    assert list(table.rows()) == [(2, ["007", " Why? ", "Because."]), (3, ["008", "How?", ""])]
