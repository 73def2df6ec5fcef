"""These fixtures write the tiny runs' inputs: pairs for each task, and a small random BERT."""

import csv
import json
import re
import string
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

# It has 100 model-written, model-labelled questions with five candidates each. Unlike in the
# bundled sample, each has an answer of its own, which the tests of search need.
SAMPLE = Path(__file__).parents[1] / "fixtures" / "support_pairs.csv"

# For each task, the labels of a right answer and of wrong ones.
TASK_LABELS = {
    "ranking": ("1", ["0"]),
    "binary": ("yes", ["no"]),
    "classification": ("entailment", ["neutral", "contradiction"]),
    "regression": ("4.5", ["0.5", "1.25", "2.0"]),
}


@pytest.fixture(scope="session")
def pair_files(shared):
    """Returns a CSV file for each key of `TASK_LABELS`, made of the sample's texts."""
    folder = shared("pairs", _write_pair_files)
    return {task: folder / f"{task}.csv" for task in TASK_LABELS}


@pytest.fixture(scope="session")
def tiny_backbone(shared):
    """Returns a folder with a small random BERT, as transformers would save it."""
    return shared("backbone", write_backbone)


def _write_pair_files(folder):
    with SAMPLE.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:200]
    for task, (right, wrong) in TASK_LABELS.items():
        columns = ["question", "answer", "label", *(["question_id"] if task == "ranking" else [])]
        with (folder / f"{task}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            for n, row in enumerate(rows):
                label = right if row["label"] == "1" else wrong[n % len(wrong)]
                writer.writerow({**row, "label": label})


def write_backbone(folder, blocks=1, width=16):
    characters = string.ascii_lowercase + string.digits + string.punctuation
    words = sorted(set(re.findall(r"[a-z]{2,}", SAMPLE.read_text("utf-8").lower())))
    pieces = [*characters, *(f"##{character}" for character in characters)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *pieces, *words]
    (folder / "vocab.txt").write_text("\n".join(tokens))
    config = {
        "model_type": "bert",
        "vocab_size": len(tokens),
        "max_position_embeddings": 64,
        "num_hidden_layers": blocks,
        "num_attention_heads": 2,
        "hidden_size": width,
        "intermediate_size": width,
        "hidden_dropout_prob": 0.1,
        "attention_probs_dropout_prob": 0.1,
    }
    (folder / "config.json").write_text(json.dumps(config))

    random = np.random.default_rng(0)
    rows = {"word": len(tokens), "position": 64, "token_type": 2}
    weights = {
        f"embeddings.{table}_embeddings.weight": random.normal(size=(count, width))
        for table, count in rows.items()
    }
    attention = [f"attention.self.{name}" for name in ("query", "key", "value")]
    norms = ["embeddings"]
    for block in (f"encoder.layer.{number}" for number in range(blocks)):
        for layer in [*attention, "attention.output.dense", "intermediate.dense", "output.dense"]:
            weights[f"{block}.{layer}.weight"] = random.normal(0, 4 / width, (width, width))
            weights[f"{block}.{layer}.bias"] = np.zeros(width)
        norms += [f"{block}.attention.output", f"{block}.output"]
    for layer in norms:
        weights[f"{layer}.LayerNorm.weight"] = np.ones(width)
        weights[f"{layer}.LayerNorm.bias"] = np.zeros(width)
    weights = {name: weight.astype("float32") for name, weight in weights.items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
