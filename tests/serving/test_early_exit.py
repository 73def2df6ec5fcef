"""Early exit saves work on a top-k, returns the full model's scores, and is off unless safe."""

import csv

import numpy as np
import pytest

import kmatch
from kmatch.inference.portable.exits import Exits
from kmatch.inference.portable.network import Network
from kmatch.serving import exit_schedule
from kmatch.storage import exports
from tests.support.servers import serving


@pytest.fixture
def calls(monkeypatch):
    """Gets an entry each time that a block runs on a sequence."""
    counts, runner = [], Network.runner

    def counted(network, block=None, **options):
        run = runner(network, block, **options)
        return run if block is None else lambda sequence: counts.append(1) or run(sequence)

    monkeypatch.setattr(Network, "runner", counted)
    return counts


def test_the_effect_is_what_a_plain_loop_finds():
    random = np.random.default_rng(0)
    scores = random.normal(size=(30, 100))
    guesses, lost = scores + random.normal(size=(2, 30, 100)), []
    for row, own in enumerate(scores):
        left = sorted(range(100), key=lambda at: -guesses[0, row, at])[:50]
        left = sorted(left, key=lambda at: -guesses[1, row, at])[:20]
        lost.append([at not in left for at in np.argsort(-own)[:10]])
    effect = exit_schedule.measure(np.array([50, 20]), guesses, scores)
    expected = 170 / 300, np.mean(lost, 0)[0], np.any(lost, 1).mean(), np.mean(lost)
    found = effect.work, effect.best_changed, effect.top_changed, effect.replaced
    assert found == pytest.approx(expected)


def test_an_exit_drops_only_as_many_as_its_guesses_allow():
    random = np.random.default_rng(0)
    scores, noise = random.normal(size=(2, 60, 100))
    blind, rough, exact = exit_schedule.choose_kept(
        np.array([noise, scores + noise, scores]), scores
    )
    assert (blind, exact) == (100, 12)
    assert 12 < rough < 100


@pytest.mark.parametrize(("count", "top_k", "kept"), [(100, 10, 32), (1000, 10, 102), (5, 3, 5)])
def test_other_sizes_keep_as_large_a_share_on_a_log_scale(count, top_k, kept):
    assert Exits(None, np.array([32]), None, None, None).keeps(0, count, top_k) == kept


@pytest.mark.slow
@pytest.mark.parametrize("count", [40, 450])
def test_rank_does_less_and_returns_the_full_scores(deep_export, sample, calls, count):
    queries, answers = sample
    texts = [answers[n % len(answers)] + "." * (n // len(answers) // 3) for n in range(count)]
    model, found = kmatch.load(deep_export), []
    assert "Early exit is on" in exports.model_card(deep_export).read_text()
    for query in queries[:5]:
        calls.clear()
        early = model.rank(query, texts, top_k=5)
        assert 0 < sum(calls) < 0.9 * 3 * count
        scores = model.score([(query, text) for text in texts])
        assert [each.score for each in early] == [scores[each.position] for each in early]
        found += [each.score >= np.sort(scores)[-5] for each in early]
    assert len(found) == 25
    assert np.mean(found) > 0.7
    model.early_exit = False
    assert [each.score for each in model.rank(query, texts, 5)] == sorted(scores)[::-1][:5]


@pytest.mark.slow
def test_texts_unlike_devs_are_never_dropped(deep_export, sample):
    (query, *_), answers = sample
    model = kmatch.load(deep_export)
    long = [f"{text} " * 10 for text in answers[:8]]
    scores = model.score_best(query, [*answers, *long], top_k=1)
    assert np.isfinite(scores[-8:]).all() and not np.isfinite(scores).all()
    assert np.isfinite(model.score_best("1 2 3", list(map(str, range(100, 200))), top_k=1)).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["entries", "documents"])
def test_the_rank_stage_exits_early_unless_told_not_to(
    stage, deep_export, sample, table, tmp_path, calls, kind
):
    # Every text has one word in common, so that BM25 finds all the documents.
    queries, answers = ([f"{text} order" for text in side] for side in sample)
    ids = {"_id": range(len(answers))} if kind == "documents" else {}
    flags = {"candidates_file": table("all.csv", **ids, answer=answers), "top_k": 3}
    flags |= {"input_file": table("queries.csv", question=queries[:5]), "shortlist": "bm25"}
    flags |= {"model": deep_export, "output_file": tmp_path / "ranked.csv"}
    scores = []
    for early_exit in (True, False):
        stage("rank", **flags, early_exit=early_exit)
        rows = csv.DictReader((tmp_path / "ranked.csv").read_text("utf-8-sig").splitlines())
        scores.append({(row["question"], row["answer"]): row["score"] for row in rows})
        assert bool(calls) == early_exit
        calls.clear()
    shared = scores[0].keys() & scores[1].keys()
    assert len(scores[0]) == len(scores[1])
    assert len(shared) >= 10
    assert all(scores[0][pair] == scores[1][pair] for pair in shared)


@pytest.mark.slow
@pytest.mark.parametrize("early_exit", [True, False])
def test_the_server_exits_early_unless_told_not_to(deep_export, sample, calls, early_exit):
    (query, *_), answers = sample
    with serving(deep_export, early_exit=early_exit) as client:
        calls.clear()
        reply = client.post("/v2/rerank", json={"query": query, "documents": answers, "top_n": 3})
    assert len(reply.json()["results"]) == 3
    assert bool(calls) == early_exit


@pytest.mark.slow
def test_it_is_off_by_a_flag_or_with_too_small_a_dev(deep_export, tmp_path, monkeypatch, caplog):
    run, flags = deep_export.parents[1] / "run", {"format": "portable", "force": True}
    assert not kmatch.load(kmatch.export(run, tmp_path, early_exit=False, **flags)).early_exit
    monkeypatch.setattr("kmatch.serving.early_exit._FEWEST_LISTS", 1000)
    with caplog.at_level("INFO", "kmatch"):
        assert not kmatch.load(kmatch.export(run, tmp_path, **flags)).early_exit
    assert "Early exit is off" in caplog.text
