"""Tables of single texts, and mistakes that need no model to be seen."""

import pytest

from kmatch.data.text_column import TextColumn
from kmatch.settings.data import FileSettings

TEXTS = ["Hello; how do I pay for this?", 'Is it "free", or not at all?', "a | b is what, then?"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "\r\n".join(TEXTS)),
        ("headed.txt", "\n".join(["text", *TEXTS, ""])),
        ("quoted.csv", f'text\n{TEXTS[0]}\n"Is it ""free"", or not at all?"\n"{TEXTS[2]}"\n'),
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


RANK = "rank --input_file=queries.txt --output_file=out.csv --candidates_file"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{RANK}=empty.csv", "empty.csv is empty"),
        (f"{RANK}=header.csv", "header.csv has no text in its column 'answer'"),
        (f"{RANK}=two.csv", "Pass --candidate_column with a name"),
        (f"{RANK}=long.csv", "long.csv, line 4: expected 2 cells but found 3"),
        (f"{RANK}=two.csv --candidate_column=1 --output_file=two.csv", "is the input file"),
        (f"{RANK}=", "--candidates_file is required"),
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
