"""The label and query columns are found without flags, or else the user is asked for them."""

from pathlib import Path

import pytest

from kmatch.settings.data import DataSettings
from kmatch.tables.columns import find_columns
from kmatch.tables.table import open_table
from tests.support.refusals import refused

QUERIES = ["How do I pay?", "Where is my order?", "Can I return a gift?"]
ANSWERS = ["We take all the usual cards.", "See the page of orders.", "You have thirty days."]
# Every query meets every answer. Each of these makes a cell from the numbers of the two.
CELLS = {
    "Q": lambda q, a: QUERIES[q],
    "A": lambda q, a: ANSWERS[a],
    "keywords": lambda q, a: QUERIES[q].rstrip("?"),
    "next answer": lambda q, a: ANSWERS[a - 1],
    "id": lambda q, a: q,
    "0/1": lambda q, a: int(q == a),
    "yes/no": lambda q, a: "yes" if q == a else "no",
    "nli": lambda q, a: "entailment" if q == a else "neutral",
    "grade": lambda q, a: 3 * (q == a),
    "fraction": lambda q, a: q / 4 + a / 8,
    "rank": lambda q, a: (a - q) % 3,
    "topic": lambda q, a: ["billing", "shipping", "returns"][q],
    "flag of the answer": lambda q, a: a % 2,
    "one topic": lambda q, a: "shop",
}
TRAINED = {"text_a": "question", "text_b": "answer"}


@pytest.fixture
def find(write):
    """Gives the cells, as keys of `CELLS`, that each role was found in."""

    def find(header, cells, trained=None, **flags):
        kinds = cells.split(",")
        rows = [[CELLS[kind](q, a) for kind in kinds] for q in range(3) for a in range(3)]
        settings = DataSettings(**flags)
        table = open_table(Path(write([header.split(","), *rows] if header else rows)), settings)
        found = find_columns(table, settings, labelled=not trained, preferred=trained)
        return [kinds[at] for at in (found.text_a, found.text_b, found.label) if at is not None]

    return find


@pytest.mark.parametrize(
    ("header", "cells", "label"),
    [
        ("", "Q,A,0/1", "0/1"),
        ("", "0/1,Q,A", "0/1"),
        ("", "Q,A,fraction", "fraction"),
        ("", "Q,A,nli", "nli"),
        ("", "Q,A,grade", "grade"),
        ("Frage,Antwort,Urteil", "Q,A,yes/no", "yes/no"),
        ("question,solution,ok", "Q,A,0/1", "0/1"),
        ("answer,asked,ok", "A,Q,0/1", "0/1"),
        ("satz_2,satz_1,ok", "A,Q,0/1", "0/1"),
        ("qid,said,asked,ok", "id,A,Q,0/1", "0/1"),
        ("qid,asked,question,ok", "id,Q,A,0/1", "0/1"),
        ("query,passage,score,rank", "Q,A,fraction,rank", "fraction"),
        ("query,passage,score,label", "Q,A,fraction,0/1", "0/1"),
        ("query,passage,is_match,seen", "Q,A,0/1,yes/no", "0/1"),
    ],
)
def test_a_clear_file_needs_no_flags(find, header, cells, label):
    assert find(header, cells) == ["Q", "A", label]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("question,answer,position", "Q,A,0/1"),
        ("question,answer,platz", "Q,A,rank"),
        ("", "Q,A,rank"),
        ("question,answer,area", "Q,A,topic"),
        ("question,answer,class", "Q,A,topic"),
        ("question,answer,has_image", "Q,A,flag of the answer"),
        ("question,answer,distance", "Q,A,fraction"),
        ("question,answer,other", "Q,A,next answer"),
        ("question,answer,score,human", "Q,A,fraction,0/1"),
        ("question,answer,score,stars", "Q,A,fraction,grade"),
    ],
)
def test_a_doubtful_label_is_asked_for(find, header, cells):
    with refused("Pass --label_column"):
        find(header, cells)
    assert find(header, cells, label_column="3")[2] == cells.split(",")[2]


@pytest.mark.parametrize(
    ("header", "cells", "trained"),
    [
        ("asked,question,label", "Q,A,0/1", None),
        ("said,asked,label", "A,Q,0/1", None),
        ("said,asked,label", "A,keywords,0/1", None),
        ("", "A,Q,0/1", None),
        ("said,asked", "A,Q", TRAINED),
        ("asked,question", "Q,A", TRAINED),
        ("answer,question", "A,Q", {"text_a": "asked", "text_b": "question"}),
    ],
)
def test_a_doubtful_side_is_asked_for(find, header, cells, trained):
    with refused(r"is the query\. Pass --text_a_column"):
        find(header, cells, trained)
    at = cells.split(",").index("A") + 1
    assert find(header, cells, trained, text_b_column=str(at))[1] == "A"


def test_texts_under_new_names_are_read_if_their_order_shows(find):
    assert find("Frage,Antwort", "Q,A", TRAINED) == ["Q", "A"]


def test_a_group_of_many_queries_does_not_choose_the_task(find):
    columns = "question,answer,label,group", "Q,A,0/1,one topic"
    with refused("--task=ranking"):
        find(*columns)
    assert find(*columns, task="classification") == ["Q", "A", "0/1"]
