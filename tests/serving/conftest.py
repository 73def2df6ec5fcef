"""These fixtures train runs with unusual tokenizers, and load exports as TF Serving does."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sentencepiece
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

import kmatch
from kmatch.ingestion.sources import SAMPLE
from kmatch.storage import exports


@pytest.fixture(scope="session")
def sentencepiece_run(stage, tiny_flags, tiny_backbone, tmp_path_factory):
    """A run with a SentencePiece tokenizer, and with a regularizer that has weights."""
    folder = tmp_path_factory.mktemp("sentencepiece")
    backbone = shutil.copytree(tiny_backbone, folder / "private-backbone")
    (backbone / "vocab.txt").unlink()
    sentencepiece.SentencePieceTrainer.train(
        input=SAMPLE, model_prefix=backbone / "sentencepiece.bpe", vocab_size=300, minloglevel=2
    )
    flags = tiny_flags("bert", "wd") | {"backbone": backbone}
    stage("train", **flags, test_file=flags["train_file"], run_dir=folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def words_run(stage, tiny_flags, tmp_path_factory):
    """A run with the words tokenizer. Its columns and labels hold markup, and each text a code."""
    folder = tmp_path_factory.mktemp("words")
    flags = tiny_flags("decatt", task="binary") | {"embeddings": "random"}
    pairs = pd.read_csv(flags["train_file"])
    columns = {"text_a_column": "a`<i>x</i>`", "text_b_column": "b<script>1</script>"}
    labels = {"yes": "<img src=x onerror=y()>", "no": "[no](x)\n# Heading\n```"}
    codes = [f" secret{row}code" for row in pairs.index]
    table = dict(zip(columns.values(), (pairs.question, pairs.answer + codes), strict=True))
    flags |= columns | {"train_file": folder / "<b>pairs`.csv", "positive_label": labels["yes"]}
    pd.DataFrame(table | {"label": pairs.label.map(labels)}).to_csv(
        flags["train_file"], index=False
    )
    stage("train", **flags, run_dir=folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def words_export(words_run):
    return kmatch.export(words_run, words_run.parent / "faq")


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    """What another process makes of each `name: (version, requests)`, and of its warm-up file.

    A request is a signature and its inputs. KMATCH_SERVING_PYTHON names the Python to run in.
    """
    if not (python := os.environ.get("KMATCH_SERVING_PYTHON")):
        pytest.skip("KMATCH_SERVING_PYTHON is not set")

    def wire(value):
        if isinstance(value, np.ndarray):  # An embedding.
            return value.tolist()
        return (value if isinstance(value, bytes) else value.encode()).decode("latin-1")

    def job(version, requests):
        for at, record in enumerate(tf.data.TFRecordDataset(version / exports.WARMUP)):
            logged = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
            inputs = {name: tf.make_ndarray(tensor) for name, tensor in logged.inputs.items()}
            requests = requests | {f"warm-up {at}": (logged.model_spec.signature_name, inputs)}
        wired = {
            name: (signature, {key: list(map(wire, values)) for key, values in inputs.items()})
            for name, (signature, inputs) in requests.items()
        }
        return {"folder": str(version), "requests": wired}

    def run(jobs):
        folder = tmp_path_factory.mktemp("session")
        (folder / "jobs.json").write_text(json.dumps({n: job(*each) for n, each in jobs.items()}))
        script = Path(__file__).with_name("bare_session.py")
        command = [python, "-I", script, folder / "jobs.json", folder / "results.json"]
        subprocess.run(command, check=True)
        return json.loads((folder / "results.json").read_text())

    return run
