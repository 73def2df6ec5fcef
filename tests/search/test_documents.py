"""A search reads documents whole, fuses meaning with words, and builds its index once."""

import itertools
import json

import bm25s
import hypothesis
import numpy as np
import pandas as pd
import pytest
import Stemmer
from hypothesis import strategies

import kmatch
from kmatch.search.documents import passages
from kmatch.search.documents.contents import Contents
from tests.support.refusals import refused
from tests.support.word_model import WORDS, documents, filler, word_model


def embedded(model):
    """Returns the passages that the model has embedded since the last call."""
    texts = [text for side, text in model.runtime.embedded if side == "b"]
    model.runtime.embedded.clear()
    return texts


@hypothesis.settings(derandomize=True, deadline=None, max_examples=60)
@hypothesis.given(
    strategies.lists(
        strategies.sampled_from(["ab ", "c. ", "密", "。", "x" * 40, "\n"]), min_size=30
    )
)
def test_passages_overlap_and_leave_nothing_out(parts):
    text = "".join(parts)
    spans = passages.split(text, size=10, whole=1)
    assert not (text[: spans[0][0]] + text[spans[-1][1] :]).strip()
    for (start, end), (next_start, next_end) in itertools.pairwise(spans):
        assert start <= next_start < end <= next_end


@pytest.mark.parametrize("limit", [512, 40])
def test_a_fact_is_found_at_any_depth_and_its_passage_is_named(limit, caplog):
    model, fact = word_model(limit=limit), "The doctor will buy a car car car."
    for depth in (0, 450, 1000):
        text = f"{filler(depth, 1)} {fact} {filler(1000 - depth, 2)}".strip()
        index = kmatch.index([*(filler(400, seed) for seed in range(3)), text], model)
        best = index.search("physician purchase automobile")[0]
        assert best.position == 3
        assert "car car" in best.passage
        assert len(best.passage.split()) <= min(limit - 2, 170)
        assert text[best.passage_start :].startswith(best.passage)
    assert "cut" not in caplog.text


def test_a_very_long_document_is_also_read_by_sentences():
    fact = "The doctor will buy a car."
    text = f"{filler(603, 1)} {fact} {filler(600, 2)}"
    index = kmatch.index([text, "A physician is not for sale here."], word_model())
    assert index.search("The physician will purchase an automobile")[0].passage == fact


@pytest.mark.parametrize("query", ["XR-500", "xr500", f"{WORDS[0]} {WORDS[1]} XR-500"])
def test_a_code_that_the_encoder_cannot_see_is_found(query):
    rows = documents(200)
    rows[7]["text"] += " XR-500"
    rows[8]["text"] += " XR-600"
    assert kmatch.index(rows, word_model()).search(query)[0].id == "d7"


def test_bm25_stems_and_drops_stop_words_as_bm25s_does(sample):
    texts, queries = ([t for t in side if not any(map(str.isdigit, t))] for side in sample[::-1])
    options = {"stopwords": "en_plus", "stemmer": Stemmer.Stemmer("english"), "return_ids": False}
    options |= {"token_pattern": r"[^\W_]+", "show_progress": False}
    oracle = bm25s.BM25()
    oracle.index(bm25s.tokenize(texts, **options), show_progress=False)
    index = kmatch.index(texts, shortlist="bm25")
    for query, tokens in zip(queries, bm25s.tokenize(queries, **options), strict=True):
        expected = {at: score for at, score in enumerate(oracle.get_scores(tokens)) if score}
        found = {hit.position: hit.score for hit in index.search(query, len(texts))}
        assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("texts", "query"),
    [
        (
            ["Wir schicken Ihnen die Rechnungen mit der Post.", "Das ist für die Katze."],
            "die Rechnung",
        ),
        (["怎么修改密码呢", "码头很密集吗"], "密码"),
    ],
)
def test_terms_suit_the_language(texts, query):
    hits = kmatch.index(texts, shortlist="bm25").search(query)
    assert hits[0].position == 0
    assert len(hits) == 1 or hits[0].score > 1.5 * hits[1].score


def test_a_reranker_is_fused_with_the_first_stage(default_encoder):
    rows, query = documents(), filler(5, 99)
    for at, row in enumerate(rows):
        row["text"] += " 0" * at
    first = kmatch.index(rows).search(query, 12)
    final = kmatch.index(rows, word_model(embeds=False), shortlist_size=8).search(query, 12)
    z = [
        scores / scores.std()
        for scores in np.array([(h.score, len(h.passage)) for h in first[:8]]).T
    ]
    order = np.argsort(-sum(z)).tolist()
    assert order not in (sorted(order), np.argsort(-z[1]).tolist())
    assert [hit.id for hit in final] == [first[at].id for at in [*order, 8, 9, 10, 11]]


def test_rank_reuses_its_index_and_embeds_only_changed_rows(
    stage, default_encoder, table, tmp_path
):
    rows = pd.DataFrame(documents()).assign(title="", price=range(40))
    rows.loc[3, ["title", "text"]] = "The doctor", ""
    files = {"input_file": table("queries.csv", query=["physician", "", filler(4, 0)])}

    def rank(frame, name="corpus.jsonl"):
        frame.to_json(tmp_path / name, orient="records", lines=True)
        stage("rank", **files, candidates_file=tmp_path / name, output_file=tmp_path / "o.parquet")
        return pd.read_parquet(tmp_path / "o.parquet"), embedded(default_encoder)

    built, texts = rank(rows)
    assert len(texts) == 40
    assert built.iloc[0][["id", "rank", "passage", "price"]].tolist() == ["d3", 1, "The doctor", 3]
    assert built.answered.tolist() == [True] * 10 + [False] + [True] * 10
    again, texts = rank(rows)
    assert again.equals(built) and texts == []

    rows.loc[5, "text"] = "A new car."
    updated, texts = rank(rows[:1:-1])
    assert texts == ["A new car."]
    pd.testing.assert_frame_equal(updated, rank(rows[:1:-1], "fresh.jsonl")[0])


def test_a_saved_index_opens_alone_and_keeps_its_scores_as_it_grows(default_encoder, tmp_path):
    folder, rows, query = tmp_path / "index", documents(), filler(4, 0)
    before = kmatch.index(rows[:30], index_dir=folder).search(query, 30)
    assert kmatch.index(index_dir=folder).search(query, 30) == before
    embedded(default_encoder)
    after = {hit.id: hit.score for hit in kmatch.index(rows, index_dir=folder).search(query, 40)}
    assert len(embedded(default_encoder)) == 10
    assert [after[hit.id] for hit in before] == pytest.approx([h.score for h in before], abs=1e-6)

    other = word_model("other")
    assert len(kmatch.index(None, other, index_dir=folder)) == len(embedded(other)) == 40
    assert kmatch.index(index_dir=folder, shortlist="bm25").search("zzz") == []
    assert kmatch.index(index_dir=folder).encoder is default_encoder
    assert embedded(default_encoder) == []


def test_a_failed_save_leaves_the_earlier_index(tmp_path, monkeypatch):
    kmatch.index(documents(5), shortlist="bm25", index_dir=tmp_path / "index")
    calls = iter([np.save, np.save, None])
    monkeypatch.setattr(np, "save", lambda *arguments: next(calls)(*arguments))
    with pytest.raises(TypeError):
        kmatch.index(documents(9), index_dir=tmp_path / "index")
    assert len(Contents.load(tmp_path / "index")) == 5
    assert [path.name for path in tmp_path.iterdir()] == ["index"]


def test_texts_that_are_cut_are_counted_once(caplog):
    model, long = word_model(limit=10), ["a b c d e f g h i", "z " * 50]
    model.embed([*long, *long, "a b c d e f g h"])
    word_model(limit=10, embeds=False).score([("a b c d", "e f g"), ("a b c d", "e f g h")])
    assert caplog.messages == [
        "Warning: 2 texts were cut at the model's limit of 10 tokens.",
        "Warning: 1 pair was cut at the model's limit of 10 tokens.",
    ]


def test_mistakes(stage, tmp_path):
    (tmp_path / "notes.txt").write_text("first query\nsecond query\n")
    with refused("is in use"):
        kmatch.index(["a"], index_dir=tmp_path)
    with refused("holds no index"):
        kmatch.index(index_dir=tmp_path / "absent")
    with refused("is empty"):
        kmatch.index(["", " "])
    flags = {"input_file": tmp_path / "notes.txt", "shortlist": "bm25"}
    for ids, message in [("aa", "2 rows have the id 'a'"), (["a b", "c"], "cannot hold the id")]:
        (tmp_path / "c.json").write_text(json.dumps([{"id": at, "text": "query"} for at in ids]))
        with pytest.raises(SystemExit, match=message):
            stage(
                "rank",
                **flags,
                candidates_file=tmp_path / "c.json",
                output_file=tmp_path / "r.trec",
            )
