"""Unknown tokens never count as agreement, whichever way a pair is scored."""

import dataclasses
import functools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import ops

import kmatch
from kmatch.inference.embedded_summaries import summaries_in, with_summaries
from kmatch.inference.graph import ServingGraph
from kmatch.inference.model import Model
from kmatch.inference.sources import RunSource

# The tiny backbone knows only ASCII.
BLIND = [
    ("สวัสดีครับ", "ฝนตกหนัก"),
    ("今天天气很好", "我想退货"),
    ("苹果 a 雨伞", "a 苹果雨伞"),
    ("今天天气很好", "Where is my order?"),
    ("Out of stock: 苹果", "Out of stock: 雨伞"),
    ("Out of stock: 苹果", "Out of stock: 果苹"),
    ("I want to return my order of: ร่ม", "I want to return my order of: 咖啡机"),
    ("Where is my 订单号", "How do I 退货"),
]
ORDINARY = [
    ("今天天气很好", " 今天天气很好\n"),
    ("Where is my order?", "It is on the way."),
    ("Where is my order? 😀", "Where is my order?"),
    ("Where is my order? 😀", "It is on the way. 🙏"),
    ("Where is my 订单号", "Is the 订单号 on the way"),
    ("", "Where is my order?"),
]
PAIRS = BLIND + ORDINARY
MODELS = [("re2", "ranking"), ("sbert", "regression"), ("decatt", "classification")]


@pytest.fixture(scope="module")
def model_of(exported):
    return functools.cache(lambda *choice: kmatch.load(exported(*choice)))


@pytest.mark.parametrize(("matcher", "task"), MODELS)
def test_only_unreadable_pairs_lose_the_networks_score(trained, model_of, matcher, task):
    run = RunSource(trained(matcher, task=task))
    graph = ServingGraph(*run.build("float32"), run.training_columns())
    graph.unreadable = dataclasses.replace(graph.unreadable, unknown_id=-1)  # Nothing is unknown.
    network = Model(run, graph.metadata, graph.runtime).score(PAIRS)
    model = model_of(matcher, task)
    blind, ordinary = np.split(model.score(PAIRS), [len(BLIND)])
    np.testing.assert_allclose(ordinary, network[len(BLIND) :], rtol=0, atol=1e-6)
    if task == "classification":
        assert "entailment" not in model.outputs(BLIND)["label"]
        assert (blind < 0).all()
    else:
        assert (blind <= {"ranking": -20, "regression": 0.5001}[task]).all()
    assert (blind < network[: len(BLIND)]).all()


@pytest.mark.parametrize(("matcher", "task"), MODELS[1:])
def test_evaluate_gives_the_same_scores(trained, model_of, pair_files, tmp_path, matcher, task):
    run = shutil.copytree(trained(matcher, task=task), tmp_path / "run")
    table = pd.read_csv(pair_files[task])[:30]
    table.loc[: len(PAIRS) - 2, ["question", "answer"]] = PAIRS[:-1]  # The last has a blank text.
    table.to_csv(tmp_path / "pairs.csv", index=False)
    kmatch.evaluate(run, input_file=tmp_path / "pairs.csv")
    [written] = (run / "eval/files").rglob("predictions.jsonl")
    records = pd.read_json(written, lines=True)
    assert len(records) == 30
    np.testing.assert_allclose(records.score, model_of(matcher, task).score(records), atol=1e-4)


def test_embeddings_give_the_same_scores_even_after_a_trip_through_json(model_of):
    model = model_of("sbert", "regression")
    a, b = (json.loads(json.dumps(model.embed(side).tolist())) for side in zip(*PAIRS, strict=True))
    np.testing.assert_allclose(model.compare(a, b), model.score(PAIRS), atol=1e-4)
    ranked = [model.rank(query, [candidate])[0].score for query, candidate in PAIRS]
    np.testing.assert_allclose(ranked, model.score(PAIRS), atol=1e-4)


@pytest.mark.slow
def test_match_answers_an_unreadable_query_only_with_itself(trained, tmp_path):
    candidates = ["Out of stock: 雨伞", "Out of stock: 苹果", "ฝนตกหนัก", "Use the link."]
    pd.DataFrame({"answer": candidates}).to_csv(tmp_path / "faq.csv", index=False)
    flags = {"candidates_file": tmp_path / "faq.csv", "cutoff": 1.0, "top_k": 1}
    version = kmatch.export(trained("sbert", task="regression"), tmp_path / "faq", **flags)
    model = kmatch.load(version)
    found = model.runtime.signatures["match"](query=tf.constant([*candidates[1:3], "สวัสดีครับ"]))
    assert found["answered"].numpy().tolist() == [True, True, False]
    assert found["ids"][:2, 0].numpy().tolist() == [1, 2]


@pytest.mark.parametrize("xp", [np, ops])
@pytest.mark.parametrize("dim", [20, 96, 384])
def test_a_summary_survives_in_a_vector_and_hardly_changes_it(dim, xp):
    random = np.random.default_rng(0)
    vectors = random.standard_normal((1000, dim), np.float32)
    summaries = random.integers(0, [4, 2**24, 2**24], (1000, 3), np.int32)
    summaries[summaries[:, 0] == 0] = 0
    written = with_summaries(xp, xp.array(vectors), xp.array(summaries))
    np.testing.assert_array_equal(summaries_in(xp, written), summaries)
    np.testing.assert_allclose(written, vectors, rtol=4e-6 if dim < 96 else 1.2e-7)
    readable = summaries[:, 0] == 0
    np.testing.assert_array_equal(written[readable], vectors[readable])
    assert not xp.any(summaries_in(xp, xp.array(vectors)))
