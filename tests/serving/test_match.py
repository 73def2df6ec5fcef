"""The `match` signature gives in TF Serving's runtime what the rank stage writes."""

import shutil

import hypothesis
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import strategies

import kmatch
from kmatch.indexes import bm25
from kmatch.inference.sources import RunSource
from kmatch.serving import checks, match
from kmatch.storage import exports
from kmatch.storage.run import Run
from kmatch.tokenization import graph_spelling
from tests.support.inputs import SAMPLE
from tests.support.refusals import refused
from tests.support.text_ops import unserved_ops

CASES = ["all", "bm25", "own vectors", "other vectors"]
PAIRS = pd.read_csv(SAMPLE)[:200]
QUERIES = [*PAIRS.question.unique()[:20], "", "\u3000", "???", "密码 Ｐassword", "my order " * 3000]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has the queries, and an FAQ with a blank entry and with repeated ones."""
    folder = tmp_path_factory.mktemp("match")
    texts = ["", *PAIRS.answer.unique(), *PAIRS.answer[:30], "修改密码"]
    faq = pd.DataFrame({"answer": texts, "reply": [f"Reply {at}" for at in range(len(texts))]})
    faq.assign(note="private").to_csv(folder / "faq.csv", index=False)
    pd.DataFrame({"question": QUERIES}).to_csv(folder / "queries.csv", index_label="id")
    return folder


@pytest.fixture(scope="module")
def cases(trained, exported, stage, folder):
    """For each, the export, what `rank` wrote with no cut-off, and the export's cut-off."""
    sbert = trained("sbert", task="regression")
    choices = [
        (trained(), {}),
        (trained(), {"shortlist": "bm25", "shortlist_size": 7}),
        (sbert, {"shortlist_size": 7}),
        (trained("bert"), {"shortlist": exported("sbert", "regression"), "shortlist_size": 7}),
    ]
    cases = {}
    for name, (run, flags) in zip(CASES, choices, strict=True):
        flags |= {"candidates_file": folder / "faq.csv", "top_k": 4}
        files = {"input_file": folder / "queries.csv", "output_file": folder / "ranked.csv"}
        stage("rank", model=run, **files, **flags)
        ranked = pd.read_csv(folder / "ranked.csv")
        cutoff = ranked.groupby("id").score.max().mean()
        version = kmatch.export(run, folder / name, cutoff=cutoff, answer_column="reply", **flags)
        cases[name] = version, ranked, cutoff
    return cases


@pytest.fixture(scope="module")
def served(serve, cases):
    batches = {"all": QUERIES, "one": QUERIES[:1], "none": [], "bytes": [b"\xff", b"x" * 3_000_000]}
    requests = {name: ("match", {"query": queries}) for name, queries in batches.items()}
    return serve({name: (version, requests) for name, (version, _, _) in cases.items()})


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_gives_what_rank_wrote(served, cases, name):
    answer, (_, ranked, cutoff) = served[name]["all"], cases[name]
    assert answer["answered"] == (ranked.groupby("id").score.max() >= cutoff).tolist()
    assert set(answer["answered"]) == {True, False}
    for at, rows in ranked[ranked.answered].groupby("id"):
        assert answer["ids"][at] == rows.candidate_row.tolist()
        assert answer["texts"][at] == rows.answer.tolist()
        assert answer["answers"][at] == rows.reply.tolist()
        np.testing.assert_allclose(answer["scores"][at], rows.score, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_suits_a_stock_server_that_batches(served, name):
    result, sizes = served[name], {"all": len(QUERIES), "one": 1, "none": 0, "bytes": 2}
    for request, size in sizes.items():
        assert [len(output) for output in result[request].values()] == [size] * 5
    assert result["one"]["ids"] == result["all"]["ids"][:1]
    assert any("answered" in each for key, each in result.items() if "warm-up" in key)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_uses_only_ops_that_the_server_can_run(cases, name):
    assert unserved_ops(cases[name][0]) == set()


@pytest.mark.slow
def test_holds_no_other_column_and_no_local_path(cases, folder):
    for path in cases["other vectors"][0].rglob("*.*"):
        content = path.read_bytes() if path.is_file() else b""
        assert b"private" not in content
        assert bytes(folder.parent) not in content


@pytest.mark.slow
def test_an_export_keeps_its_cutoff_and_its_sides(cases, folder):
    version, _, cutoff = cases["all"]
    model = kmatch.load(version)
    assert kmatch.faq(model, folder / "faq.csv").cutoff == cutoff
    assert f"{cutoff:.4g}" in (version / exports.MODEL_CARD).read_text()
    with refused("chosen for other candidates"):
        kmatch.faq(model, ["A new entry."])
    with refused("look swapped"):
        kmatch.faq(model, PAIRS.question)


@pytest.mark.slow
def test_a_version_with_no_cutoff_does_not_replace_one_with(cases, trained, folder, tmp_path):
    live = shutil.copytree(cases["all"][0].parent, tmp_path / "live")
    with refused("way to give no answer"):
        kmatch.export(trained(), live, candidates_file=folder / "faq.csv")


@pytest.mark.slow
def test_the_check_of_match_can_fail_on_a_single_query(cases, trained, folder, monkeypatch):
    model, run = kmatch.load(cases["all"][0]), Run(trained())
    check = checks.DevCheck(run, RunSource(run.root).build("float32")[0], model)
    monkeypatch.setattr(checks, "_MATCH_QUERIES", 1)
    check.require_ranks_as(kmatch.faq(model, folder / "faq.csv", top_k=4))
    with refused("only 0 of 1 dev queries"):
        check.require_ranks_as(kmatch.faq(model, PAIRS.answer.unique()[:4], top_k=4, cutoff=0.0))


def test_too_many_candidates_are_refused(trained, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(match, "MOST_CANDIDATES", 10)
    with refused("at most 10 candidates"):
        kmatch.export(trained(), tmp_path, candidates_file=folder / "faq.csv")


@hypothesis.settings(derandomize=True, deadline=None, max_examples=100)
@hypothesis.given(strategies.text("aAßẞİıΣςǅé\u0301ﬁ１½㍿\u00ad\u200d\ufe0f 花ガｶﾞก่한-_'。😀\n\xa0"))
def test_the_graph_splits_words_as_python_does(text):
    words = [word.decode() for word in graph_spelling.words(tf.constant([text]))[0].numpy()]
    assert words == bm25.words(text)
