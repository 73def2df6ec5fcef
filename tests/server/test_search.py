"""An FAQ or an index answers over HTTP as it does in Python."""

import numpy as np
import pytest

import kmatch
from tests.support.refusals import refused
from tests.support.servers import serving, wait_until

pytestmark = pytest.mark.slow


def ask(client, path, query, **options):
    response = client.post(path, json={"query": query, **options})
    assert response.status_code == 200, response.text
    reply = response.json()
    assert reply["answered"] == bool(reply["results"])
    return reply["results"]


def test_a_run_and_its_export_answer_as_python_does(trained, loaded, sample, table, tmp_path):
    run, queries, texts = trained("sbert", task="regression"), [*sample[0][:6], " "], sample[1][:20]
    replies = [f"Reply {at // 2}" for at in range(len(texts))]
    file = table("faq.csv", answer=texts, reply=replies)
    flags = {"answer_column": "reply", "top_k": 3}
    faq = kmatch.faq(loaded(run), file, answer_all=True, **flags)
    faq.cutoff = np.mean([each.candidates[0].score for each in faq.answers(queries[:-1])]).item()
    flags |= {"candidates_file": str(file), "cutoff": faq.cutoff}
    answers = faq.answers(queries)
    assert 1 < sum(answer.answered for answer in answers) < 6

    matched = []
    for model, own in ((run, flags), (kmatch.export(run, tmp_path / "faq", **flags), {})):
        with serving(f"faq={model}", **own) as client:
            for query, (answered, best) in zip(queries, answers, strict=True):
                assert ask(client, "/v1/faqs/faq/answer", query, top_k=2) == [
                    {
                        "row": row,
                        "text": text,
                        "answer": replies[row],
                        "score": pytest.approx(score),
                    }
                    for row, text, score in best[: 2 * answered]
                ]
            body = {"signature_name": "match", "inputs": {"query": queries[:-1]}}
            matched.append(client.post("/v1/models/faq:predict", json=body).json()["outputs"])
    np.testing.assert_allclose(*(each.pop("scores") for each in matched), atol=1e-4)
    assert matched[0] == matched[1]


def test_an_index_is_searched_and_followed(tmp_path):
    def save(*texts):
        rows = [{"id": f"d{at}", "text": text} for at, text in enumerate(texts)]
        return kmatch.index(rows, shortlist="bm25", index_dir=tmp_path / "docs")

    index = save("We ship daily.", "Use the reset link.", "We ship links, and reset nothing.")
    with refused("--cutoff needs a model"), serving(index_dir=(f"{tmp_path}/docs",), cutoff=1):
        pass
    with serving(index_dir=(f"{tmp_path}/docs",), poll_seconds=0.02) as client:
        path = "/v1/indexes/docs/search"
        results, hits = ask(client, path, "reset link"), index.search("reset link")
        assert [tuple(each.values()) for each in results] == list(map(tuple, hits))
        assert len(hits) == 2
        assert ask(client, path, "reset link", top_k=1) == results[:1]
        assert ask(client, path, "refund") == []
        assert client.post(path, json={"query": "a", "top_k": 10**30}).status_code == 413
        assert client.post("/rerank", json={"query": "a", "texts": []}).status_code == 404
        save("A refund takes \ud83d a week.", "We ship daily.")
        wait_until(lambda: ask(client, path, "refund"))
        assert ask(client, path, "refund")[0]["passage"] == "A refund takes  a week."


def test_an_indexs_cutoff_is_on_its_models_score(locations, loaded, sample, tmp_path):
    model, queries = loaded(locations["reranker"]), [text[:30] for text in sample[1][:6]]
    index = kmatch.index(sample[1][:20], model=model, shortlist="bm25", index_dir=tmp_path / "docs")
    scores = model.score([(query, index.search(query)[0].passage) for query in queries])
    with serving(index_dir=(f"{tmp_path}/docs",), cutoff=scores.mean().item()) as client:
        answered = [bool(ask(client, "/v1/indexes/docs/search", query)) for query in queries]
    assert answered == (scores > scores.mean()).tolist()
    assert len(set(answered)) == 2
