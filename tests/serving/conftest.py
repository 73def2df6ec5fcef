"""These fixtures train runs with unusual tokenizers, and load exports as TF Serving does."""

import functools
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
from kmatch.storage import exports
from tests.support.inputs import SAMPLE


@pytest.fixture(scope="session")
def sentencepiece_run(stage, tiny_flags, tiny_backbone, shared):
    """Returns a run with a SentencePiece tokenizer, and with a regularizer that has weights."""

    def train(folder):
        backbone = shutil.copytree(tiny_backbone, folder / "private-backbone")
        (backbone / "vocab.txt").unlink()
        sentencepiece.SentencePieceTrainer.train(
            input=SAMPLE, model_prefix=backbone / "sentencepiece.bpe", vocab_size=300, minloglevel=2
        )
        flags = tiny_flags("bert", "wd") | {"backbone": backbone}
        stage("train", **flags, test_file=flags["train_file"], run_dir=folder / "run")
        kmatch.export(folder / "run", folder / "faq")

    return shared("sentencepiece", train) / "run"


@pytest.fixture(scope="session")
def sentencepiece_export(sentencepiece_run):
    return sentencepiece_run.parent / "faq/1"


@pytest.fixture(scope="session")
def words_run(stage, tiny_flags, shared):
    """Returns a run with the words tokenizer, markup in its labels and a code in each text."""

    def train(folder):
        flags = tiny_flags("decatt", task="binary") | {"embeddings": "random"}
        pairs, file = pd.read_csv(flags["train_file"]), folder / "<b>pairs`.csv"
        columns = {"text_a_column": "a`<i>x</i>`", "text_b_column": "b<script>1</script>"}
        labels = {"yes": "<img src=x onerror=y()>", "no": "[no](x)\n# Heading\n```"}
        codes = [f" secret{row}code" for row in pairs.index]
        table = dict(zip(columns.values(), (pairs.question, pairs.answer + codes), strict=True))
        pd.DataFrame(table | {"label": pairs.label.map(labels)}).to_csv(file, index=False)
        flags |= columns | {"train_file": file, "positive_label": labels["yes"]}
        stage("train", **flags, run_dir=folder / "run")
        kmatch.export(folder / "run", folder / "faq")

    return shared("words", train) / "run"


@pytest.fixture(scope="session")
def words_export(words_run):
    return words_run.parent / "faq/1"


@pytest.fixture(scope="session")
def blended(stage, tiny_flags, pair_files, shared):
    """Returns a matcher's run with a blend, which is exported beside it with an FAQ."""

    def run(matcher):
        def train(folder):
            flags = {"matcher": "lexical", "train_file": pair_files["binary"]}
            if matcher != "lexical":
                flags = tiny_flags(matcher, task="ranking" if matcher == "sbert" else "regression")
            stage("train", **flags, blend=True, folds=0, run_dir=folder / "run")
            pd.read_csv(SAMPLE)[["answer"]][:30].to_csv(folder / "faq.csv", index=False)
            faq = {"candidates_file": folder / "faq.csv", "answer_all": True}
            kmatch.export(folder / "run", folder / "faq", **faq)

        return shared(f"blended-{matcher}", train) / "run"

    return run


@pytest.fixture(scope="session")
def serve_in(tmp_path_factory):
    """`serve_in(python, jobs)` returns the answers of a bare session in that Python.

    `jobs` maps a name to `(version, requests)`, and a request is a signature and its inputs. The
    requests in each version's warm-up file are sent too.
    """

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

    def run(python, jobs):
        folder = tmp_path_factory.mktemp("session")
        (folder / "jobs.json").write_text(json.dumps({n: job(*each) for n, each in jobs.items()}))
        script = Path(__file__).with_name("bare_session.py")
        command = [python, "-I", script, folder / "jobs.json", folder / "results.json"]
        subprocess.run(command, check=True)
        return json.loads((folder / "results.json").read_text())

    return run


@pytest.fixture(scope="session")
def serve(serve_in):
    """Runs `serve_in` on TF Serving's version of TensorFlow, or skips the test without it."""
    if not (python := os.environ.get("KMATCH_SERVING_PYTHON")):
        pytest.skip("KMATCH_SERVING_PYTHON is not set")
    return functools.partial(serve_in, python)
