"""Fixtures that run the real stages, in this process, on tiny models."""

import contextlib
import csv
import functools
import importlib
import io
import json
import os
import re
import string
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from kmatch.ingestion.sources import SAMPLE
from stages.runner import run_stage

pytest_plugins = [
    f"tests.support.{subject}_fixtures"
    for subject in ("ingestion", "model", "serving", "search", "experiment")
]

# The tests already run a process a core.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

TINY_MATCHERS = {
    "re2": {"hidden_dim": 16, "blocks": 1, "encoder_layers": 1},
    "decatt": {"hidden_dim": 16},
    "ri_match": {"lstm_units": 4, "gru_units": 4, "k_max": 2, "hidden_dim": 8},
    "sbert": {},
    "bert": {},
}
# For each task, the labels of a right answer and of wrong ones.
TASK_LABELS = {
    "ranking": ("1", ["0"]),
    "binary": ("yes", ["no"]),
    "classification": ("entailment", ["neutral", "contradiction"]),
    "regression": ("4.5", ["0.5", "1.25", "2.0"]),
}

SLOW_FOLDERS = [Path(__file__).with_name(name) for name in ("docs", "benchmarks")]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.path.is_relative_to, SLOW_FOLDERS)):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps every test out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KMATCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def stage():
    """`stage("train", max_steps=2)` returns what the stage printed. An error is a SystemExit."""

    def run(name, *words, **flags):
        module = importlib.import_module(f"stages.{name}")
        argv = [*words, *(f"--{flag}={value}" for flag, value in flags.items())]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            run_stage(module.main, module.__doc__, module.GROUPS, argv)
        return printed.getvalue()

    return run


@pytest.fixture(scope="session")
def pair_files(tmp_path_factory):
    """For each key of `TASK_LABELS`, a CSV file made of the sample's texts."""
    with SAMPLE.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:200]
    folder = tmp_path_factory.mktemp("pairs")
    for task, (right, wrong) in TASK_LABELS.items():
        columns = ["question", "answer", "label", *(["question_id"] if task == "ranking" else [])]
        with (folder / f"{task}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            for n, row in enumerate(rows):
                label = right if row["label"] == "1" else wrong[n % len(wrong)]
                writer.writerow({**row, "label": label})
    return {task: folder / f"{task}.csv" for task in TASK_LABELS}


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A folder with a small random BERT, as transformers would save it."""
    folder = tmp_path_factory.mktemp("backbone")
    characters = string.ascii_lowercase + string.digits + string.punctuation
    words = sorted(set(re.findall(r"[a-z]{2,}", SAMPLE.read_text("utf-8").lower())))
    pieces = [*characters, *(f"##{character}" for character in characters)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *pieces, *words]
    (folder / "vocab.txt").write_text("\n".join(tokens))
    config = {
        "model_type": "bert",
        "vocab_size": len(tokens),
        "max_position_embeddings": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "hidden_size": 16,
        "intermediate_size": 16,
        "hidden_dropout_prob": 0.1,
        "attention_probs_dropout_prob": 0.1,
    }
    (folder / "config.json").write_text(json.dumps(config))

    random = np.random.default_rng(0)
    rows = {"word": len(tokens), "position": 64, "token_type": 2}
    weights = {
        f"embeddings.{table}_embeddings.weight": random.normal(size=(count, 16))
        for table, count in rows.items()
    }
    block = "encoder.layer.0"
    attention = [f"attention.self.{name}" for name in ("query", "key", "value")]
    for layer in [*attention, "attention.output.dense", "intermediate.dense", "output.dense"]:
        weights[f"{block}.{layer}.weight"] = random.normal(0, 0.25, (16, 16))
        weights[f"{block}.{layer}.bias"] = np.zeros(16)
    for layer in ["embeddings", f"{block}.attention.output", f"{block}.output"]:
        weights[f"{layer}.LayerNorm.weight"] = np.ones(16)
        weights[f"{layer}.LayerNorm.bias"] = np.zeros(16)
    weights = {name: weight.astype("float32") for name, weight in weights.items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="session")
def tiny_flags(pair_files, tiny_backbone):
    """The flags, all but `run_dir`, of a run that takes seconds."""

    def flags(matcher="re2", regularizer="none", task="ranking"):
        vectors = "backbone" if matcher in ("sbert", "bert") else "embeddings"
        return {
            "flagfile": f"{matcher}_{regularizer}".removesuffix("_none"),
            "train_file": pair_files[task],
            "dev_fraction": 0.25,
            "max_steps": 4,
            "batch_size": 16,
            vectors: tiny_backbone,
            **TINY_MATCHERS[matcher],
        }

    return flags


@pytest.fixture(scope="session")
def trained(stage, tiny_flags, tmp_path_factory):
    """Gives the folder of a finished tiny run. Tests share it: copy it before changing it."""

    @functools.cache
    def train(*choice):
        folder = tmp_path_factory.mktemp("-".join(choice)) / "run"
        stage("train", **tiny_flags(*choice), run_dir=folder)
        return folder

    return lambda matcher="re2", regularizer="none", task="ranking": train(
        matcher, regularizer, task
    )
