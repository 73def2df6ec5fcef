"""Follows the pages on choosing a model and on extending kmatch."""

import functools
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import kmatch
from kmatch import regularizers
from kmatch.settings.regularizers import REGULARIZERS

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
    assert found
    return found


@pytest.fixture(autouse=True)
def users_folder(pair_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("pairs.csv", "more.csv", "new.csv"):
        shutil.copy(pair_files["ranking"], name)


def test_a_users_own_regularizer_lowers_its_distance(tiny_backbone, monkeypatch, stage):
    tiny = {"matcher": "decatt", "hidden_dim": 8, "embeddings": tiny_backbone, "eval_steps": 60}
    train = functools.partial(kmatch.train, **tiny, max_steps=60, learning_rate=0.01)
    monkeypatch.setattr(kmatch, "train", train, raising=False)
    try:
        exec(blocks("architecture.md", "python")[0], {})
    finally:
        del REGULARIZERS["mean_gap"], regularizers.BY_NAME["mean_gap"]
    train("pairs.csv", run_dir="runs/plain")
    gap, plain = (
        json.loads(Path(f"runs/{name}/train/history.json").read_text())["points"][-1]["separation"]
        for name in ("gap", "plain")
    )
    assert gap["wasserstein"] < plain["wasserstein"] / 2
    assert "dev: map" in stage("evaluate", run_dir="runs/gap")


@pytest.mark.parametrize(("task", "block_count"), [("ranking", None), ("classification", 1)])
def test_the_page_on_choosing_a_model(task, block_count, stage, tiny_backbone, pair_files):
    """The recipes, which are the page's first block, claim to suit any task."""
    shutil.copy(pair_files[task], "pairs.csv")
    commands = "".join(blocks("recipes.md", "sh")[:block_count])
    for line in commands.replace("\\\n", "").splitlines():
        _, name, *words = shlex.split(line)
        tiny = {"max_steps": 1} if name == "train" else {}
        if re.search("flagfile=(bert|best)", line):
            tiny |= {"backbone": tiny_backbone, "max_length": 64}
        if re.search("flagfile=(re2|fast)", line):
            tiny |= {"embeddings": tiny_backbone, "hidden_dim": 8, "blocks": 1}
        if "flagfile=balanced" in line:
            tiny |= {"student_size": 0.3}
        assert "  baseline (" in stage(name, *words, **tiny)
