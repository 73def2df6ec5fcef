"""FAQ search ranks candidates by the model's scores, and gives no answer below its cut-off."""

import shutil

import numpy as np
import pytest

import kmatch
from kmatch.indexes.bm25 import BM25Index
from kmatch.search.cutoff import choose_cutoff
from tests.support.refusals import refused


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained(), tmp_path / "run")


def all_scores(model, queries, texts):
    pairs = [(query, text) for query in queries for text in texts]
    return model.score(pairs).reshape(len(queries), len(texts))


def bm25_scores(query, texts):
    return BM25Index(texts).pair_scores([query] * len(texts), range(len(texts)))


def test_rank_carries_both_files_columns_and_says_when_there_is_no_answer(
    stage, trained, loaded, sample, table, records, tmp_path
):
    queries, texts = sample[0][:6], sample[1][:20]
    scores = all_scores(loaded(trained()), queries, texts)
    cutoff = np.median(scores.max(axis=1))
    printed = stage(
        "rank",
        model=trained(),
        input_file=table("queries.csv", id=range(7), question=[*queries, ""]),
        candidates_file=table("faq.csv", id=range(100, 120), answer=texts),
        output_file=tmp_path / "out.jsonl",
        top_k=2,
        cutoff=cutoff,
    )
    assert "Answered 3 of 7 queries" in printed
    rows = records(tmp_path / "out.jsonl")
    assert rows[-1] == dict.fromkeys(rows[0]) | {"id": "6", "question": "", "answered": False}
    for at, own in enumerate(scores):
        found, best = [row for row in rows if row["id"] == str(at)], np.argsort(-own)
        if own.max() < cutoff:
            assert [(row["answered"], row["answer"]) for row in found] == [(False, None)]
        else:
            columns = ("rank", "candidate_row", "candidate_id", "answer")
            expected = [[n + 1, best[n], str(100 + best[n]), texts[best[n]]] for n in range(2)]
            assert [[row[column] for column in columns] for row in found] == expected
        assert found[0]["score"] == pytest.approx(own.max(), abs=1e-4)


@pytest.mark.parametrize("by_words", [True, False])
def test_only_the_shortlist_is_scored(trained, loaded, sample, tiny_backbone, by_words):
    model, queries, texts = loaded(trained()), sample[0][:8], sample[1]
    if by_words:
        likeness = np.array([bm25_scores(query, texts) for query in queries])
    else:
        likeness = all_scores(loaded(tiny_backbone), queries, texts)
    shortlists = np.argsort(-likeness, kind="stable")[:, :5]
    faq = kmatch.faq(model, texts, shortlist=None if by_words else tiny_backbone, shortlist_size=5)
    scores = all_scores(model, queries, texts)
    for answer, shortlist, own in zip(faq.answers(queries), shortlists, scores, strict=True):
        assert [c.position for c in answer.candidates] == sorted(shortlist, key=lambda at: -own[at])


def test_repeated_blank_and_too_few_candidates(trained, loaded):
    texts = ["Use the link.", "", "We ship on Mondays.", " Use the link. "]
    _, ranked = kmatch.faq(loaded(trained()), texts, top_k=9).answer("How do I pay?")
    assert [each.position for each in ranked] in ([0, 3, 2], [2, 0, 3])
    assert len({each.score for each in ranked}) == 2


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [
        ([], {}, "no candidates"),
        ([" "], {}, "no candidates"),
        (list("abcd"), {"shortlist_size": 2, "top_k": 3}, "--shortlist_size=3"),
        (["a"], {"shortlist": "bm52"}, "--shortlist must be bm25 or a model"),
        (["a"], {"cutoff": 1, "answer_all": True}, "not both"),
        (["a"], {"topk": 1}, "no setting named 'topk'"),
        (["花呗怎么还款"], {}, "cannot read these texts"),
    ],
)
def test_mistakes(trained, loaded, texts, settings, message):
    with refused(message):
        kmatch.faq(loaded(trained()), texts, **settings)


def test_swapped_sides_stop_only_a_model_that_has_sides(trained, loaded, sample):
    with refused("--text_a_column=answer --text_b_column=question"):
        kmatch.faq(loaded(trained()), sample[0])
    assert kmatch.faq(loaded(trained()), sample[0], allow_swapped=True).answer("Hello").answered
    cosine = loaded(trained("sbert", task="regression"))
    assert kmatch.faq(cosine, sample[0]).answer("Hello").answered


@pytest.mark.parametrize(("queries", "rate"), [(9, 0.1), (39, 0.05), (99, 0.3)])
def test_the_cutoff_gives_the_rate_on_new_queries(queries, rate):
    random = np.random.default_rng(queries)
    # Of uniform scores, the share above a cut-off is 1 minus the cut-off.
    rates = [1 - choose_cutoff(random.random(queries), rate) for _ in range(2000)]
    assert np.mean(rates) == pytest.approx(rate, rel=0.06)


def test_a_cautious_cutoff_keeps_to_the_rate_three_times_in_four():
    random = np.random.default_rng(0)
    rates = [1 - choose_cutoff(random.random(100), 0.1, is_cautious=True) for _ in range(600)]
    assert 0.75 <= np.mean(np.array(rates) <= 0.1) < 0.85


def test_too_few_queries_for_the_rate():
    with refused("at least 99 queries"):
        choose_cutoff(np.arange(98.0), 0.01)


@pytest.mark.parametrize("size", [None, 6])
def test_evaluate_withholds_equal_entries_together(
    run, trained, loaded, sample, table, records, size
):
    dev = records(run / "eval/dev/predictions.jsonl")
    right = {row["text_a"]: row["text_b"] for row in dev if row["label"]}
    originals = list(dict.fromkeys([*right.values(), *sample[1][:30]]))
    # Each entry again in capitals, and again in other words with the same reply.
    texts = [*originals, *map(str.upper, originals), *(f"{text} ok" for text in originals)]
    replies = [*originals, *[""] * len(originals), *originals]
    metrics = kmatch.evaluate(
        run,
        candidates_file=table("faq.csv", answer=texts, reply=replies),
        false_answer_rate=0.3,
        shortlist_size=size,
        top_k=(k := size or 40),
    )
    scores = all_scores(loaded(trained()), right, texts)
    best, wrong, hits, found = [], [], [], []
    for (query, entry), own in zip(right.items(), scores, strict=True):
        order = np.argsort(-bm25_scores(query, texts), kind="stable")
        is_right = np.arange(len(texts)) % len(originals) == originals.index(entry)
        best.append(own[order[:size]].max())
        hits.append(is_right[order[own[order[:size]].argmax()]])
        ranked = order[np.argsort(-own[order[:size]], kind="stable")]
        listed = list(dict.fromkeys(replies[at] or texts[at] for at in ranked))[:k]
        found.append(len({entry, entry.upper()}.intersection(listed)))
        wrong.append(own[order[~is_right[order]][:size]].max())
    allowed = int(0.3 * (len(right) + 1))
    assert metrics["cutoff"] == pytest.approx(sorted(wrong)[-allowed], abs=1e-3)
    assert metrics["false_answer_rate"] == (allowed - 1) / len(right)
    assert metrics["answered"] == np.mean(np.array(best) >= metrics["cutoff"])
    assert (metrics["p@1"], metrics["queries"]) == (np.mean(hits), len(right))
    assert metrics[f"recall@{k}"] == pytest.approx(np.mean(found) / 2)
    assert metrics[f"hit_rate@{k}"] == np.mean(np.array(found) > 0)
    assert (metrics["shortlist_recall"] is None) == (size is None)


def test_a_cutoff_belongs_to_its_entries(run, sample, table, pair_files, caplog):
    texts, model = sample[1], kmatch.load(run)
    assert kmatch.faq(model, texts).cutoff is None
    assert "cut-off" not in caplog.text
    assert kmatch.faq(model, [{"answer": text, "reply": text} for text in texts]).cutoff is None
    assert "every query gets an answer" in caplog.text

    file = table("faq.csv", answer=texts)
    cutoff = kmatch.evaluate(run, candidates_file=file, false_answer_rate=0.4)["cutoff"]
    other = kmatch.evaluate(run, candidates_file=file, input_file=pair_files["ranking"])
    assert (other["cutoff"], other["target_false_answer_rate"]) == (cutoff, 0.4)
    assert 0 < other["queries_in_train"] < other["queries"]
    assert kmatch.faq(model, texts[::-1]).cutoff == cutoff
    for changed, settings in [([*texts, "A new entry."], {}), (texts, {"shortlist_size": 9})]:
        with refused("chosen for other candidates"):
            kmatch.faq(model, changed, **settings)
        assert kmatch.faq(model, changed, **settings, answer_all=True).cutoff is None
