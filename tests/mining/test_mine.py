"""The mine stage writes files that ingestion reads back, and refuses unsuitable input."""

import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from kmatch.data.pairs import Pairs
from kmatch.storage.run import Run

ROOT = Path(__file__).parents[2]
ODD_TEXTS = [
    "=SUM(A1)",
    "-1 +2",
    '"a", b',
    "a\r\nb\u2028c",
    "007",
    "null",
    "👍",
    "ＡＢ Café",
    "退款",
]


def test_ingest_reads_back_the_very_texts(stage, made_up, tiny_backbone, tmp_path):
    pairs = made_up(30) + [(text, f"@{text}\t{text}!") for text in ODD_TEXTS]
    with (tmp_path / "faq.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("Question", "Answer"), *pairs, pairs[0], ("Unanswered", "")])
    printed = stage("mine", input_file=tmp_path / "faq.csv", output_dir=tmp_path / "my files")
    assert "1 (repeated pair), 1 (blank text)" in printed

    flags = [word for word in shlex.split(printed.splitlines()[-1]) if word.startswith("--")]
    run = Run(tmp_path / "run")
    assert "ranking" in stage("ingest", *flags, run_dir=run.root, backbone=tiny_backbone)
    splits = [Pairs.open(run.data / name) for name in ("train", "dev")]
    read = [split.texts(row) for split in splits for row in split.labels.nonzero()[0]]
    assert sorted(read) == sorted(pairs)


@pytest.mark.slow
def test_the_page(stage, pair_files, tiny_backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = pd.read_csv(pair_files["ranking"])
    sample[sample.label == 1][["question", "answer"]].to_csv("faq.csv", index=False)
    sample[:12].to_csv("judged.csv", index=False)
    tiny = {"train": {"backbone": tiny_backbone, "max_steps": 0}}
    page = (ROOT / "docs/mining.md").read_text().replace("\\\n", "")
    for line in re.findall(r"^kmatch (.*)", page, re.M):
        name, *words = shlex.split(re.sub(r"hf://\S+", str(tiny_backbone), line))
        stage(name, *words, **tiny.get(name, {}))
    [metrics] = Path("runs/mined/eval/files").glob("judged*/metrics.json")
    assert 0 < json.loads(metrics.read_text())["map"] <= 1


def test_bm25_needs_no_tensorflow(made_up, write, tmp_path):
    code = (
        "import runpy, sys; sys.modules.update(tensorflow=None, keras=None); "
        "runpy.run_module('stages.mine', run_name='__main__')"
    )
    flags = [f"--input_file={write('faq', made_up(30))}", f"--output_dir={tmp_path}"]
    subprocess.run([sys.executable, "-c", code, *flags], cwd=ROOT, check=True)


def test_files_are_replaced_only_when_asked_and_inputs_never(stage, mine, made_up, write, tmp_path):
    pairs = made_up(40)
    assert set(mine(pairs, test_fraction=0.2)[0]) == {"train", "dev", "test"}
    with pytest.raises(SystemExit, match="Pass --overwrite"):
        stage("mine", input_file=write("faq", pairs), output_dir=tmp_path / "mined")
    assert set(mine(pairs)[0]) == {"train", "dev"}  # The old test would now overlap train.
    with pytest.raises(SystemExit, match="is an input"):
        mine(pairs, held_out_file=write("test", pairs[:3]), output_dir=tmp_path)


def test_a_labelled_file_is_refused_unless_all_of_it_matches(mine, made_up, write):
    columns, pairs = ("question", "answer", "label"), made_up(30)
    rows = [(*pair, 1) for pair in pairs]
    assert mine([], input_file=write("right", rows, columns))[0] == mine(pairs)[0]
    with pytest.raises(SystemExit, match="'label' looks like a label"):
        mine([], input_file=write("mixed", [*rows, ("a", "b", 0)], columns))


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("score", lambda n: n % 6, "looks like a label"),
        ("score", lambda n: n / 29, "looks like a label"),
        ("human_rating", lambda n: n, "looks like a label"),
        ("score", lambda n: 0, "looks like a label"),
        ("label", lambda n: "x" if n % 2 else "", "looks like a label"),
        ("ok", lambda n: n % 2, "looks like a label"),
        ("negative", lambda n: f"wrong answer {n}", "holds triplets"),
        ("hard_negatives", lambda n: [f"wrong answer {n}"], "holds triplets"),
    ],
)
def test_wrong_answers_are_never_taken_as_matches_or_dropped(
    mine, made_up, write, name, cell, message
):
    rows = [(*pair, cell(n)) for n, pair in enumerate(made_up(30))]
    path = write("mixed", rows, ("anchor", "positive", name))
    with pytest.raises(SystemExit, match=message):
        mine([], input_file=path, text_a_column="anchor", text_b_column="positive")


def test_triplets_with_no_header_are_refused(mine, made_up, tmp_path):
    (tmp_path / "in.tsv").write_text("".join(f"{a}\t{b}\tnot {b}\n" for a, b in made_up(30)))
    with pytest.raises(SystemExit, match="column 3 holds a third text"):
        mine([], input_file=tmp_path / "in.tsv", text_a_column=1, text_b_column=2)


def test_other_details_of_an_entry_are_ignored(mine, made_up, write):
    pairs, columns = made_up(30), ("question", "answer", "views", "published", "topic", "notes")
    rows = [
        (*pair, 7 * n, n > 3, "ab"[n % 2], f"Checked on day {n}.") for n, pair in enumerate(pairs)
    ]
    assert mine([], input_file=write("details", rows, columns))[0] == mine(pairs)[0]


@pytest.mark.parametrize(
    ("pairs", "flags", "message"),
    [
        ([("a", "b")], {}, "too few"),
        ([(f"q{n}", "Call us.") for n in range(30)], {}, "too linked"),
        ([(f"q{n}", f"a b c d e f g h i j {n}") for n in range(30)], {}, "raise --near_copy"),
        ([("a", " ")], {}, "no row with two texts"),
        ([("a", "b"), ("c", ["d", "e"])], {}, "line 2: .* list"),
        ([("a", "b\ud83d")], {}, "line 1: .* surrogate"),
        ([], {"margin": 0.1}, "--margin applies only"),
        ([], {"negatives": 0, "random_negatives": 0}, "both 0"),
        ([], {"dev_file": "dev.csv", "dev_fraction": 0.1}, "not both"),
        ([], {"label_column": 3}, "Remove --label_column"),
        ([("a", "b"), ("c", "d")], {"shortlist": "absent"}, "absent does not exist"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(mine, tmp_path, pairs, flags, message):
    with pytest.raises(SystemExit, match=message):
        mine(pairs, **flags)
    assert not (tmp_path / "mined").exists()
