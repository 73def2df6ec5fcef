"""Models come in from sentence-transformers, and go out to it, with the same outputs.

It runs in KMATCH_TRANSFORMERS_PYTHON. Both directions share this file, as it is slow to start.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy
import sentencepiece
import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec

import kmatch
from kmatch.inference.graph import ServingGraph
from kmatch.inference.pretrained import open_pretrained
from kmatch.matchers import BERT
from tests.support.models import assert_close, packed
from tests.support.refusals import refused
from tests.support.text_ops import unserved_ops

PYTHON = os.environ.get("KMATCH_TRANSFORMERS_PYTHON")
SERVING_PYTHON = os.environ.get("KMATCH_SERVING_PYTHON")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason="KMATCH_TRANSFORMERS_PYTHON is not set"),
]

PAIRS = [
    ("how do i pay", "by card"),
    ("why", "because the sky scatters blue light more than red " * 8),
    ("is the cafe open late today", "no"),
    ("", "a"),
]
HARD_PAIRS = [
    ("Café naïve Ångström cafe\u0301?", "It's  open\n\nlate, ＦＵＬＬ ½."),
    (
        "How do I pay back 花呗, and when is it due？ 😀",
        " ".join(f"Part {n} of the wing lifts it." for n in range(32)),
    ),
]
FAMILIES = [
    "bert",
    "deberta-v2",
    "distilbert",
    "electra",
    "modernbert",
    "mpnet",
    "roberta",
    "xlm-roberta",
]
PROMPTS = {"prompts": {"query": "find ", "document": "the text "}}
BIASES = {"attention_bias": True, "mlp_bias": True, "norm_bias": True, "classifier_bias": True}
RECIPES = {
    **{f"{family} encoder": {"family": family, "kind": "masked_lm"} for family in FAMILIES},
    **{
        f"{family} classifier": {"family": family, "kind": "classifier", "num_labels": n % 3 + 1}
        for n, family in enumerate(FAMILIES)
    },
    **{name: {"family": "bert", "hidden_act": name} for name in ("gelu_new", "relu", "silu")},
    "bfloat16 shards": {"family": "bert", "dtype": "bfloat16", "shard": "8KB"},
    "epsilon": {"family": "bert", "layer_norm_eps": 1e-3},
    "relu in distilbert": {"family": "distilbert", "activation": "relu"},
    # The multilingual MiniLM is like this: BERT's network behind XLM-R's tokenizer.
    "mixed": {"family": "bert", "kind": "classifier", "num_labels": 1, "tokenizer": "xlm-roberta"},
    "biases": {
        "family": "modernbert",
        "kind": "classifier",
        "classifier_pooling": "mean",
        **BIASES,
    },
    "ettin": {"family": "modernbert", "num_hidden_layers": 2, "chain": {"scores": 1}},
    "modules": {"family": "bert", "chain": {"normalize": True, "truncate_dim": 6, **PROMPTS}},
    **{
        name: {"family": "bert", "chain": {"similarity_fn_name": name}}
        for name in ("dot", "euclidean", "manhattan")
    },
}
PUBLISHED = ["sentence-transformers/all-MiniLM-L6-v2"]
if WITH_LARGE_MODELS := bool(
    os.environ.get("KMATCH_LARGE_MODELS")
):  # They take 1.5 GB and minutes.
    PUBLISHED += [
        "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
        "cross-encoder/nli-deberta-v3-xsmall",
        "ibm-granite/granite-embedding-97m-multilingual-r2",
        "ibm-granite/granite-embedding-small-english-r2",
        "sentence-transformers/all-mpnet-base-v2",
    ]


@pytest.fixture(scope="module")
def oracle():
    """`oracle("score", ...)` calls that function of `oracle.py`."""
    command, pipes = [PYTHON, Path(__file__).with_name("oracle.py")], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipes, stdout=pipes, text=True) as process:

        def ask(function, **arguments):
            print(
                json.dumps({"do": function, **arguments}, default=str),
                file=process.stdin,
                flush=True,
            )
            answer = json.loads(process.stdout.readline())
            assert "error" not in answer, answer["error"]
            return answer["result"]

        yield ask


@pytest.fixture(scope="module")
def tiny(oracle, tmp_path_factory):
    """Returns the folder of the checkpoint that a recipe describes."""
    root = tmp_path_factory.mktemp("checkpoints")
    rules = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_normalizer_spec()
    (root / "map").write_bytes(NormalizerSpec.FromString(rules).precompiled_charsmap)

    def folder(name):
        if not (root / name).exists():
            oracle("make", folder=root / name, character_map=root / "map", **RECIPES[name])
        return root / name

    return folder


def outputs_of(name, pairs):
    """Runs a model eagerly, which spares the time of tracing it."""
    (matcher, *_), tokenizer = open_pretrained(str(name), "float32")
    texts = zip(zip(*pairs, strict=True), "ab", strict=True)
    ids = [tokenizer(tokenizer.prompted(list(own), side))[0].to_list() for own, side in texts]
    return matcher(packed(matcher, *ids)), isinstance(matcher, BERT)


def assert_as_in_oracle(oracle, name, pairs):
    ours, reads_pairs = outputs_of(name, pairs)
    theirs = oracle("score", name=name, pairs=pairs, reads_pairs=reads_pairs)
    theirs = {key: np.array(value) for key, value in theirs.items()}
    if reads_pairs:
        logits = theirs["logits"]
        assert_close(ours["logits"], np.diff(logits) if logits.shape[1] == 2 else logits, 3e-5)
    else:
        assert_close([ours["features_a"], ours["features_b"]], [theirs["a"], theirs["b"]], 3e-5)
        assert_close(ours["logits"][:, 0], theirs["score"], 3e-5)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_tiny_checkpoint_gives_the_same_outputs(oracle, tiny, recipe):
    assert_as_in_oracle(oracle, tiny(recipe), PAIRS)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model_gives_the_same_outputs(oracle, name):
    assert_as_in_oracle(oracle, name, HARD_PAIRS)


@pytest.mark.skipif(not SERVING_PYTHON, reason="KMATCH_SERVING_PYTHON is not set")
def test_tf_servings_tensorflow_gives_the_same_scores(oracle, tiny, tmp_path):
    names = (
        PUBLISHED
        if WITH_LARGE_MODELS
        else map(tiny, ["ettin", "deberta-v2 encoder", "mpnet encoder"])
    )
    pairs, jobs, expected = HARD_PAIRS if WITH_LARGE_MODELS else PAIRS, {}, {}
    sides = [
        [text.encode().decode("latin-1") for text in side] for side in zip(*pairs, strict=True)
    ]
    inputs = dict(zip(("text_a", "text_b"), sides, strict=True))
    for number, name in enumerate(map(str, names)):
        graph, folder = (
            ServingGraph(*open_pretrained(name, "float32"), {k: k for k in inputs}),
            tmp_path / str(number),
        )
        tf.saved_model.save(graph.module, folder, graph.signatures["serving_default"])
        assert not unserved_ops(folder)
        jobs[name] = {"folder": str(folder), "requests": {"all": ("serving_default", inputs)}}
        expected[name] = oracle(
            "score", name=name, pairs=pairs, reads_pairs=not graph.runtime.embeds
        )
    (tmp_path / "jobs").write_text(json.dumps(jobs))
    session = Path(__file__).parents[1] / "serving/bare_session.py"
    subprocess.run(
        [SERVING_PYTHON, "-I", session, tmp_path / "jobs", tmp_path / "served"], check=True
    )
    for name, answers in json.loads((tmp_path / "served").read_text()).items():
        served, theirs = answers["all"], expected[name]
        if "probabilities" in served:
            assert_close(
                np.log(served["probabilities"]), scipy.special.log_softmax(theirs["logits"], 1)
            )
        else:
            assert_close(
                np.array(served["score"]), np.ravel(theirs.get("score") or theirs["logits"])
            )


def test_a_cross_encoder_loads_with_no_run(oracle, tiny):
    folder = tiny("distilbert classifier")
    logits = oracle("score", name=folder, pairs=PAIRS, reads_pairs=True)["logits"]
    probabilities = kmatch.load(folder).outputs(PAIRS)["probabilities"]
    assert_close(probabilities, scipy.special.softmax(logits, axis=1))


@pytest.mark.parametrize(
    ("recipe", "matcher", "task", "flags"),
    [
        ("modernbert encoder", "bert", "classification", {"regularizer": "wd"}),
        ("deberta-v2 classifier", "bert", "binary", {}),
        ("ettin", "bert", "ranking", {"loss": "listwise"}),
        ("mpnet encoder", "sbert", "regression", {"symmetric": True, "head": "concat"}),
        ("modules", "sbert", "ranking", {"loss": "in_batch"}),
    ],
)
def test_an_exported_fine_tune_gives_our_scores(
    oracle, tiny, stage, tiny_flags, evaluated, tmp_path, recipe, matcher, task, flags
):
    flags = tiny_flags(matcher, task=task) | {"backbone": tiny(recipe), "max_length": 48} | flags
    run = tmp_path / "run"
    stage("train", **flags, folds=0, learning_rate=3e-3, run_dir=run)
    folder = kmatch.export(run, tmp_path / "out", format="huggingface")
    pairs, records = evaluated(run)
    scores = np.array(oracle("follow_readme", folder=folder, pairs=pairs))
    if scores.ndim == 2:
        expected = [list(record["probabilities"].values()) for record in records]
        assert_close(scipy.special.softmax(scores, axis=1), np.array(expected))
    else:
        assert_close(scores, np.array([record["score"] for record in records]))
    reloaded = kmatch.load(folder)
    reloaded.runtime.expect_few_calls()
    assert_close(reloaded.score(pairs), np.array([record["score"] for record in records]))
    assert str(tmp_path.parent) not in (folder / "README.md").read_text()
    with refused("is not an empty folder"):
        kmatch.export(run, folder, format="huggingface")
