"""Logits and embeddings equal those of transformers, run in KMATCH_TRANSFORMERS_PYTHON."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from kmatch.backbones import hub
from kmatch.data.pairs import LabelSchema
from kmatch.tokenization.pretrained_vocabulary import read_vocabulary
from kmatch.tokenization.tokenizers import Tokenizer
from kmatch.tokenization.vocabulary import Vocabulary
from tests.support.models import assert_close, packed

PYTHON = os.environ.get("KMATCH_TRANSFORMERS_PYTHON")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason="KMATCH_TRANSFORMERS_PYTHON is not set"),
]

MAX_LENGTH = 32
PAIRS = [
    ("how do i pay", "by card"),
    ("why", "because the sky scatters blue light more than red " * 5),
    ("is the café on the straße open late today", "no"),
    ("", "a"),
]
FAMILIES = ("bert", "distilbert", "electra", "roberta", "xlm-roberta")
TOKENIZERS = {"roberta": "bpe", "xlm-roberta": "sentencepiece"}
ENCODERS = {
    **{
        f"{f}-{kind}": {"family": f, "kind": kind}
        for f in FAMILIES
        for kind in ("bare", "masked_lm")
    },
    **{
        f"bert-{activation}": {"family": "bert", "kind": "bare", "hidden_act": activation}
        for activation in ("gelu_new", "relu", "silu")
    },
    "bert-bfloat16": {"family": "bert", "kind": "bare", "dtype": "bfloat16"},
    "bert-sharded": {"family": "bert", "kind": "bare", "shard": "8KB"},
    "bert-epsilon": {"family": "bert", "kind": "bare", "layer_norm_eps": 1e-3},
    "distilbert-relu": {"family": "distilbert", "kind": "bare", "activation": "relu"},
}
CLASSIFIERS = {
    **{
        f"{family}-{count}": {"family": family, "kind": "classifier", "num_labels": count}
        for family in FAMILIES
        for count in (1, 2, 3)
    },
    # Like the multilingual MiniLM: BERT's network behind XLM-R's tokenizer.
    "mixed": {"family": "bert", "kind": "classifier", "num_labels": 1, "tokenizer": "xlm-roberta"},
}
EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    request = {"pairs": PAIRS, "max_length": MAX_LENGTH, "tiny": ENCODERS | CLASSIFIERS}
    request["hub"] = {EMBEDDER: "bare", RERANKER: "classifier"}
    (folder / "request.json").write_text(json.dumps(request))
    subprocess.run([PYTHON, Path(__file__).with_name("transformers_oracle.py"), folder], check=True)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.fixture
def run_tiny(folder, results, load):
    """Starts from transformers' token ids, since the tokenizers have tests of their own."""

    def run(matcher_name, name, **options):
        recipe, theirs = (ENCODERS | CLASSIFIERS)[name], results[name]
        kind = TOKENIZERS.get(recipe.get("tokenizer", recipe["family"]), "wordpiece")
        vocabulary = Vocabulary(
            kind=kind,
            size=64,
            unknown_id=3,
            sentencepiece_model=b"unused",
            prefix=(theirs["start"],),
            suffix=(theirs["end"],),
            separator=(theirs["end"],) * (kind != "wordpiece"),
        )
        matcher = load(matcher_name, folder / name, vocabulary, max_length=MAX_LENGTH, **options)
        return matcher(packed(matcher, *theirs["ids"]))

    return run


@pytest.mark.parametrize("name", ENCODERS)
def test_embeddings(name, run_tiny, results):
    assert_close(run_tiny("sbert", name)["features_a"], np.array(results[name]["mean"]), 2e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_cls_pooling(family, run_tiny, results):
    outputs = run_tiny("sbert", f"{family}-bare", pooling="cls")
    assert_close(outputs["features_a"], np.array(results[f"{family}-bare"]["cls"]), 2e-5)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_logits_of_a_trained_head(name, run_tiny, results):
    theirs = np.array(results[name]["logits"])
    classes = ("0", "1", "2") if theirs.shape[1] == 3 else ("0", "1")
    outputs = run_tiny("bert", name, schema=LabelSchema("classification", classes, "1"))
    assert_close(outputs["logits"], np.diff(theirs) if theirs.shape[1] == 2 else theirs, 2e-5)


def from_raw_text(load, matcher_name, name):
    vocabulary = read_vocabulary(hub.model_folder(name, "backbone"), name)
    matcher = load(matcher_name, name, vocabulary, max_length=MAX_LENGTH)
    tokenize = Tokenizer(vocabulary, MAX_LENGTH)
    sides = [tokenize(list(side))[0].to_list() for side in zip(*PAIRS, strict=True)]
    return matcher(packed(matcher, *sides))


def test_minilm_embeddings_from_raw_text(load, results):
    means = np.array(results[EMBEDDER]["mean"])
    unit = means / np.linalg.norm(means, axis=1, keepdims=True)
    assert_close(from_raw_text(load, "sbert", EMBEDDER)["features_a"], unit, 1e-5)


def test_minilm_reranker_logits_from_raw_text(load, results):
    outputs = from_raw_text(load, "bert", RERANKER)
    assert_close(outputs["logits"], np.array(results[RERANKER]["logits"]), 5e-5)
