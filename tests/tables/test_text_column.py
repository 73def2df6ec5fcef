"""The column of texts is found in a list or table, and mistakes are reported without a model."""

import json

import pytest

from kmatch.settings.data import FileSettings
from kmatch.tables.text_column import TextColumn
from tests.support.refusals import refused

TEXTS = ["Hello; how do I pay for this?", 'Is it "free", or not at all?', "a | b is what, then?"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "\r\n".join(TEXTS)),
        ("headed.txt", "\n".join(["text", *TEXTS, ""])),
        ("quoted.csv", f'text\n{TEXTS[0]}\n"Is it ""free"", or not at all?"\n"{TEXTS[2]}"\n'),
        ("strings.json", json.dumps(TEXTS)),
        ("ids.tsv", "".join(f"{at}\t{text}\n" for at, text in enumerate(TEXTS))),
        ("named.tsv", "body\ttext\n" + "".join(f"Other words.\t{text}\n" for text in TEXTS)),
    ],
)
def test_finds_the_texts(tmp_path, name, content):
    (tmp_path / name).write_text(content, newline="")
    assert TextColumn(tmp_path / name, FileSettings(), "text", None, ["text"]).texts() == TEXTS


@pytest.mark.parametrize("texts", [["Thanks", *TEXTS], ["花呗怎么还款", "如何修改密码"]])
def test_a_short_first_line_of_a_list_is_no_header(tmp_path, texts):
    (tmp_path / "a.txt").write_text("\n".join(texts), "utf-8")
    assert TextColumn(tmp_path / "a.txt", FileSettings(), "text", None, ["text"]).texts() == texts


def read_texts(folder, lines, name="texts.csv", **reading):
    (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return TextColumn(folder / name, FileSettings(**reading), "text", None, ["text"]).texts()


PUNCTUATED = {
    "bars": ["Cotton shirt | Small", "Cotton shirt | Large", "Wool scarf | Small"],
    "tight bars": ["Cotton shirt|Small", "Cotton shirt|Large", "Wool scarf|Small"],
    "commas": ["Hello, where is it?", "Hi, can I pay by card?", "Thanks, that worked."],
    "semicolons": ["It is late; why?", "I paid; it failed.", "It broke; what now?"],
}


@pytest.mark.parametrize("name", ["texts.csv", "texts.tsv"])
@pytest.mark.parametrize("heading", ["text", "title", "Name", "Product description", "listing_nm"])
@pytest.mark.parametrize("kind", PUNCTUATED)
def test_texts_under_one_heading_stay_whole(tmp_path, kind, heading, name):
    assert read_texts(tmp_path, [heading, *PUNCTUATED[kind]], name) == PUNCTUATED[kind]


@pytest.mark.parametrize("kind", PUNCTUATED)
def test_lines_that_may_be_texts_or_rows_need_a_choice(tmp_path, kind):
    with refused("or --separator=none"):
        read_texts(tmp_path, PUNCTUATED[kind])
    assert read_texts(tmp_path, PUNCTUATED[kind], separator="none") == PUNCTUATED[kind]


@pytest.mark.parametrize("bar", [" | ", "|"])
def test_texts_beside_an_id_keep_their_bars(tmp_path, bar):
    texts = [bar.join([f"Blue mug {at}", "Kitchen", "Corner Shop"]) for at in range(5)]
    assert read_texts(tmp_path, [f"{at},{text}" for at, text in enumerate(texts)]) == texts


QUESTIONS = ["How do I pay?", "Where is my parcel now?", "Can I send it back?"]


@pytest.mark.parametrize(
    ("top", "kept"),
    [
        (["Refund"], ["Refund"]),
        (["Refund", "Question"], ["Refund", "Question"]),
        (['"Free" means what?'], ['"Free" means what?']),
        (["text", "Why?", '""', ""], ["Why?", ""]),
        (["asked"], []),
        (["Our help desk", "", "title"], []),
        (["# Exported: 3 May", "title"], []),
        (["sep=,", "title"], []),
    ],
)
def test_a_list_keeps_every_row_below_its_heading(tmp_path, top, kept):
    assert read_texts(tmp_path, top + QUESTIONS) == kept + QUESTIONS


def test_a_first_row_that_may_be_a_heading_needs_a_choice(tmp_path):
    with refused("--header=yes or --header=no"):
        read_texts(tmp_path, ["Wrong address", *QUESTIONS])


RANK = "rank --input_file=queries.txt --output_file=out.csv --candidates_file"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{RANK}=empty.csv", "empty.csv is empty"),
        (f"{RANK}=header.csv", "header.csv has no text in its column 'answer'"),
        (f"{RANK}=two.csv", "Pass --candidate_column with a name"),
        (f"{RANK}=long.csv", "long.csv, line 4: expected 2 cells but found 3"),
        (f"{RANK}=two.csv --candidate_column=1 --output_file=two.csv", "is the input file"),
        (f"{RANK}=", "--candidates_file is empty"),
        ("dedupe --input_file=two.csv --output_file=a.csv --pairs_file=a.csv", "are one file"),
        ("evaluate --false_answer_rate=0.2", "applies only with a --candidates_file"),
        ("export --top_k=2", "applies only with a --candidates_file"),
    ],
)
def test_mistakes(stage, trained, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    contents = {
        "queries.txt": TEXTS[0],
        "empty.csv": "",
        "header.csv": "question,answer\n",
        "two.csv": "entry,reply\nHow do I pay for it?,By card or in cash.\n",
        "long.csv": "id,answer\n1,By card.\n2,In cash.\n3,By card, or in cash.\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(content)
    name, *flags = command.split()
    with pytest.raises(SystemExit, match=message):
        stage(name, *flags, **{"model" if name in ("rank", "dedupe") else "run_dir": trained()})
