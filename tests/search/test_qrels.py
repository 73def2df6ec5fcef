"""A search is measured as trec_eval measures it, and learns from the same three files."""

import json
import random
from unittest import mock

import hypothesis
import numpy as np
import pytest
import pytrec_eval
from hypothesis import strategies

import kmatch
from kmatch.metrics import retrieval
from kmatch.pipelines.unpaired import qrels as training
from kmatch.search.documents import tuning
from kmatch.search.documents.judged import JudgedQueries, judgements_of
from kmatch.storage import results
from kmatch.storage.run import Run
from tests.support.refusals import refused
from tests.support.word_model import documents, filler, word_model

MEASURES = ("ndcg_cut_10", "map", "recip_rank", "recall_10", "recall_100")
IDS = strategies.sampled_from([f"d{at}" for at in range(14)])


def trec_eval(qrels, run):
    values = pytrec_eval.RelevanceEvaluator(qrels, MEASURES).evaluate(run).values()
    return [sum(each[measure] for each in values) / len(qrels) for measure in MEASURES]


@hypothesis.settings(derandomize=True, deadline=None, max_examples=150)
@hypothesis.given(
    strategies.dictionaries(IDS, strategies.integers(0, 3), min_size=1),
    strategies.dictionaries(IDS, strategies.sampled_from([-1, 0.5, 0.5 + 1e-12, 2.0]), min_size=1),
)
def test_metrics_equal_trec_evals_with_ties_and_grades(grades, scores):
    expected = trec_eval({"q": grades}, {"q": scores})
    assert list(retrieval.query_metrics(grades, scores).values()) == pytest.approx(expected)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A corpus in BEIR's layout, in which a query is a few words of its best document."""
    monkeypatch.chdir(tmp_path)
    corpus = [{"_id": row["id"], "title": "", "text": row["text"]} for row in documents()]
    queries = [{"_id": f"q{at}", "text": filler(3, at), "metadata": {}} for at in range(20)]
    for name, rows in (("corpus", corpus), ("queries", queries)):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    qrels = {f"q{at}": {f"d{at}": 2, f"d{at + 1}": 1, f"d{at + 2}": 0} for at in range(16)}
    rows = [(query, name, grade) for query, own in qrels.items() for name, grade in own.items()]
    beir = "".join(f"{query}\t{name}\t{grade}\n" for query, name, grade in rows)
    (tmp_path / "beir.tsv").write_text(f"query-id\tcorpus-id\tscore\n{beir}")
    (tmp_path / "bare.tsv").write_text(beir)
    (tmp_path / "trec.txt").write_text("".join(f"{q} 0 {d} {grade}\n" for q, d, grade in rows))
    return {"input_file": "queries.jsonl", "candidates_file": "corpus.jsonl"}, qrels


@pytest.mark.parametrize("qrels_file", ["beir.tsv", "bare.tsv", "trec.txt"])
def test_evaluate_agrees_with_trec_eval_on_what_rank_writes(
    stage, default_encoder, files, qrels_file
):
    flags, qrels = files
    metrics = kmatch.evaluate(**flags, qrels_file=qrels_file, top_k=15)
    for prefix, options in {"bm25_": {"shortlist": "bm25"}, "first_stage_": {}, "": {}}.items():
        stage("rank", **flags, **options, top_k=15, output_file="run.trec")
        with open("run.trec") as file:  # noqa: PTH123
            expected = trec_eval(qrels, pytrec_eval.parse_run(file))
        assert [metrics[prefix + name] for name in retrieval.NAMES] == pytest.approx(expected)
    of_file = kmatch.evaluate(input_file="run.trec", qrels_file=qrels_file)
    assert of_file.items() <= metrics.items()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x 0 d1 1\n", "1 of the 1 queries"),
        ("q1 0 x 1\n", "1 of the 1 relevant documents"),
        ("query-id\tscore\nq1\t1\n", "expected the columns query-id, corpus-id"),
        ("q1 0 d1 0\n", "no relevant document"),
        ("q1 0 d1 1\nq1 0 d1 2\n", "two grades"),
        ("q1 0 d1 1\nq1 d2 1\n", "line 2: expected TREC's 4 fields"),
    ],
)
def test_bad_qrels(files, tmp_path, content, message):
    (tmp_path / "bad.txt").write_text(content)
    with refused(message):
        kmatch.evaluate(**files[0], qrels_file="bad.txt", shortlist="bm25")


def test_tuning_trusts_judged_queries_and_a_reranker_only_where_they_help(default_encoder):
    rows, model = documents(60), word_model(embeds=False)
    # Queries come in threes that share a subject, and whose document shares no word with them.
    subjects = [
        " ".join(random.Random(at).sample("qwertyuiopasdfghjklzxcvbnm", 8)) for at in range(8)
    ]
    queries = {
        f"{at}-{n}": f"{text} {'xyz'[n] * 2}" for at, text in enumerate(subjects) for n in range(3)
    }

    def weights(answer):
        qrels = {name: {answer(name): 1} for name in queries}
        index = kmatch.index(rows, model, shortlist_size=60)
        judgements = judgements_of(index.contents, queries, qrels)
        index.judged = JudgedQueries(judgements, index.contents, default_encoder)
        return tuning.tune(index, queries, qrels)

    shared, values = weights(lambda name: f"d{name[0]}")
    assert shared.judged > 0 == shared.reranker and values.mean() > 0.9
    assert weights(lambda name: f"d{list(queries).index(name)}")[1].mean() < 0.3
    for row in rows[:24]:
        row["text"] += " 0" * 20
    assert weights(lambda name: f"d{list(queries).index(name)}")[0].reranker > 0


@pytest.mark.slow
@pytest.mark.parametrize("matcher", ["sbert", "bert"])
def test_train_takes_the_same_files(
    stage, default_encoder, files, tiny_backbone, tmp_path, matcher
):
    flags, qrels = files
    model = {"matcher": matcher, "backbone": tiny_backbone, "max_steps": 2 * (matcher == "bert")}
    printed = stage("train", **flags, **model, qrels_file="beir.tsv", run_dir="run")
    assert "ndcg@10" in printed
    run = Run.at("run")
    assert run.data_summary["splits"]["train"]["pairs"] == 12 * (2 + 3)  # Right and mined ones.
    dev = results.read_metrics(run.search_evaluations / "dev")
    assert dev["ndcg@10"] >= dev["first_stage_ndcg@10"] or dev["queries"] < 10

    metrics = kmatch.evaluate("run", **flags, qrels_file="beir.tsv", top_k=10)
    stage("rank", model="run", **flags, output_file="run.trec")
    with (tmp_path / "run.trec").open() as file:
        assert np.isclose(metrics["ndcg@10"], trec_eval(qrels, pytrec_eval.parse_run(file))[0])
    stage("report", run_dir="run")
    assert "Searching the corpus" in run.report.read_text()


@pytest.mark.slow
def test_a_fine_tune_that_does_not_clearly_help_is_undone(
    stage, default_encoder, files, tiny_backbone, monkeypatch
):
    monkeypatch.setitem(training._FEWEST_TO_FINE_TUNE, "normal", 0)
    monkeypatch.setattr(training, "_FINE_TUNING", {"epochs": 8, "learning_rate": 1e-2})
    monkeypatch.setattr(training.tuning, "is_clear_gain", mock.Mock(return_value=False))
    stage("train", **files[0], backbone=tiny_backbone, qrels_file="beir.tsv", run_dir="run")
    training.tuning.is_clear_gain.assert_called()
    texts = ["reset my password", "we ship daily"]
    kept, start = (kmatch.load(folder).embed(texts) for folder in ("run", tiny_backbone))
    np.testing.assert_allclose(kept, start, atol=1e-5)
