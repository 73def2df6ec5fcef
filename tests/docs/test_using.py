"""Runs the fenced commands of the pages on using a model, with tiny settings."""

import contextlib
import functools
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import kmatch
import stages.__main__
from kmatch.settings.serve import KEY_VARIABLE, ServeSettings
from kmatch.storage import exports
from stages.cli import command_line
from tests.support.inputs import SAMPLE
from tests.support.servers import serving

DOCS = Path(__file__).parents[2] / "docs"
TINY = {"embeddings": "random", "hidden_dim": 8, "blocks": 1, "encoder_layers": 1, "max_steps": 1}


class Reader:
    """Does what a page says. `docker run` starts kmatch's server in place of TF Serving."""

    def __init__(self, running, monkeypatch):
        self.running, self.monkeypatch, self.variables = running, monkeypatch, {}

    def follow(self, page):
        blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S)
        assert blocks
        for language, code in blocks:
            if language == "python":
                exec(code, self.variables)
            else:
                for line in code.replace("\\\n", "").splitlines():
                    program, *words = shlex.split(line.replace("kmatch serve", "serve"))
                    getattr(self, program)(words)

    def kmatch(self, words):
        tiny = [f"--{name}={value}" for name, value in TINY.items() if words[0] == "train"]
        self.monkeypatch.setattr(sys, "argv", ["kmatch", *words, *tiny])
        stages.__main__.main()

    def serve(self, words):
        self.running.close()
        settings = command_line.parse(words, [ServeSettings]).values
        self.port = self.running.enter_context(serving(**settings)).base_url.port

    def docker(self, words):
        local, mounted, _ = words[words.index("-v") + 1].replace("$PWD", ".").split(":")
        files = dict(word.replace(mounted, local).split("=") for word in words if "=" in word)
        assert all(Path(file).is_file() for file in files.values())
        config = Path(files["--model_config_file"]).read_text()
        assert f'base_path: "{mounted}"' in config
        name = re.search(r'name: "(.*)"', config)[1]
        self.serve([f"--model={name}={local}"])

    def curl(self, words):
        address = f"127.0.0.1:{self.port}"
        words = [word.replace("localhost:8501", address) for word in words]
        assert address in words[-1]
        assert json.loads(subprocess.check_output(["curl", "-fsS", "--noproxy", "*", *words]))


@pytest.fixture
def reader(pair_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(kmatch, "train", functools.partial(kmatch.train, **TINY))
    shutil.copy(pair_files["binary"], "pairs.csv")
    pd.read_csv("pairs.csv").drop(columns="label").to_csv("new.csv", index=False)
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    with contextlib.ExitStack() as running:
        yield Reader(running, monkeypatch)


def test_the_tutorial_and_the_pages_that_build_on_it(reader):
    shutil.copy("pairs.csv", "held_out.csv")
    for page in (
        "tutorial",
        "evaluation",
        "predict",
        "python",
        "portable",
        "serving",
        "tf_serving",
    ):
        reader.follow(DOCS / f"{page}.md")
    assert pd.read_csv("scored.csv").predicted_label.isin(["yes", "no"]).all()
    assert "<html" in Path("faq.html").read_text()
    assert exports.newest(Path("saved_models/faq")).name == "2"


@pytest.fixture
def search_reader(reader, stage, tiny_backbone):
    """Its hub models are all the tiny backbone."""

    def run(words):
        name, *flags = (re.sub(r"hf://\S+", str(tiny_backbone), word) for word in words)
        tiny = {"backbone": tiny_backbone, "matcher": "sbert", "max_steps": 1}
        stage(name, *flags, **tiny if name == "train" else {})

    reader.kmatch = run
    pairs = pd.read_csv(SAMPLE)
    for name, rows in (("pairs", pairs[:300]), ("held_out", pairs[300:])):
        rows.drop(columns="question_id").to_csv(f"{name}.csv", index=False)
    pairs[["question"]].drop_duplicates().to_csv("queries.csv", index=False)
    return reader


def test_the_faq_tutorial(search_reader):
    pairs = pd.read_csv("pairs.csv").set_axis(["asked", "question", "label"], axis=1)
    pairs.to_csv("pairs.csv", index=False)
    pd.read_csv("queries.csv").set_axis(["asked"], axis=1).to_csv("queries.csv", index=False)
    entries = pd.read_csv(SAMPLE).answer.drop_duplicates()
    faq = pd.DataFrame({"question": entries, "answer": [f"Reply {n // 3}" for n in range(100)]})
    faq.to_csv("faq.csv", index=False)
    faq[:20].to_csv("test.csv", index=False)
    Path("other.txt").write_text("\n".join(pairs.asked.unique()[:12]))
    search_reader.follow(DOCS / "faq.md")
    assert pd.read_csv("answers.csv").asked.nunique() == len(pd.read_csv("queries.csv"))
    assert search_reader.variables["faq"].cutoff is not None
    search_reader.monkeypatch.chdir("saved_models/faq")
    search_reader.follow(Path("1", exports.MODEL_CARD))


def test_the_search_tutorial(search_reader, default_encoder):
    pairs = pd.read_csv(SAMPLE)[:100].query("label == 1").reset_index()
    for name, column in (("queries", "question"), ("corpus", "answer")):
        rows = pd.DataFrame({"_id": pairs.index, "text": pairs[column]})
        rows.to_json(f"{name}.jsonl", orient="records", lines=True)
    for name, start in (("train", 0), ("test", 1)):
        Path(f"{name}.tsv").write_text("".join(f"{n} 0 {n} 1\n" for n in pairs.index[start::2]))
    search_reader.follow(DOCS / "search.md")
    assert len(pd.read_csv("hits.csv")) == 10 * len(pairs)
    assert search_reader.variables["metrics"]["recall@100"] == 1


@pytest.fixture
def shops_reader(reader, stage, monkeypatch):
    """Its user has labelled the sheet before the page trains on it."""
    streets = [f"{10 + 7 * n} Mill Road" for n in range(40)]
    shops = pd.DataFrame(
        {"name": [f"Shop {n:x}{n * n} Ltd" for n in range(40)], "address": streets}
    )
    others = pd.DataFrame({"name": shops.name.str.replace("Ltd", "Limited"), "address": streets})
    pd.concat([shops, others[:30]]).to_csv("shops.csv", index=False)
    others[30:].to_csv("new_shops.csv", index=False)
    shops.to_csv("ours.csv", index=False)
    others.set_axis(["shop", "street"], axis=1).to_csv("theirs.csv", index=False)

    def run(words):
        if words[0] == "train":
            sheet = pd.read_csv("to_label.csv")
            sheet.assign(label=sheet.address_a == sheet.address_b).to_csv("pairs.csv", index=False)
        stage(*words, **{"matcher": "lexical"} if words[0] == "train" else {})

    reader.kmatch = run
    for module in ["linkage.unlabelled.sameness", "linkage.links"]:
        monkeypatch.setattr(f"kmatch.{module}.default_encoder", lambda *_: None)
    return reader


def test_the_duplicates_tutorial(shops_reader):
    shops_reader.follow(DOCS / "duplicates.md")
    assert len(pd.read_csv("clean.csv")) == pd.read_csv("clusters.csv").cluster.nunique() == 40
    assert (pd.read_csv("all.csv").cluster_size == 2).all()


def test_the_linking_tutorial(shops_reader):
    shops_reader.follow(DOCS / "linking.md")
    assert pd.read_csv("links.csv").candidate_row.tolist() == list(range(40))


def test_the_model_card(reader, exported, monkeypatch):
    monkeypatch.chdir(exported().parent)
    reader.follow(exported() / exports.MODEL_CARD)


def test_the_page_on_models(reader):
    reader.follow(DOCS / "reference/models.md")
    assert reader.variables["model"].optimizer.iterations > 0


def test_the_readme(reader, shops_reader):
    """Its two installing commands are what CI and a new clone run."""
    del reader.kmatch  # The README trains on the usual pairs.
    page = (DOCS.parent / "README.md").read_text()
    for name, flags in re.findall(r"^python -m stages\.(\w+) (.*)", page, re.M):
        reader.serve(flags.split()) if name == "serve" else reader.kmatch([name, *flags.split()])
    [code] = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    exec(code, {})
    assert len(pd.read_csv("scored.csv")) == len(pd.read_csv("new.csv"))
