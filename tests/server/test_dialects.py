"""Each dialect gives what `kmatch.load` gives, and refuses in its own shape."""

import base64
import math

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from tests.support.servers import metric, serving

QUERY = "How do I reset my password?"
LIMITS = {"max_texts": 300, "max_text_length": 1000, "max_body_bytes": 100_000}
# For each route, a body that holds the given texts, and the place of an error's message.
ROUTES = {
    "/v2/rerank": (lambda texts: {"query": QUERY, "documents": texts, "top_n": 1}, ["message"]),
    "/v1/rerank": (lambda texts: {"query": QUERY, "documents": texts}, ["detail"]),
    "/rerank": (lambda texts: {"query": QUERY, "texts": texts}, ["error"]),
    "/v1/embeddings": (lambda texts: {"input": texts}, ["error", "message"]),
    "/v1/models/reranker:predict": (
        lambda texts: {"inputs": {"text_a": texts, "text_b": texts}},
        ["error"],
    ),
}


@pytest.fixture(scope="module")
def client(locations):
    with serving(*(f"{name}={path}" for name, path in locations.items()), **LIMITS) as client:
        yield client


@pytest.fixture(scope="module")
def models(locations, loaded):
    return {name: loaded(path) for name, path in locations.items()}


def post(client, path, **body):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def logistic(score):
    return 1 / (1 + math.exp(-score))


def assert_ranked(results, expected, key="relevance_score", mapped=logistic):
    assert [each["index"] for each in results] == [each.position for each in expected]
    scores = [mapped(each.score) for each in expected]
    assert [each[key] for each in results] == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize("path", ["/v2/rerank", "/v1/rerank"])
@pytest.mark.parametrize(("count", "top_n"), [(0, 3), (5, None), (5, 9), (40, 3)])
def test_rerank_gives_the_models_order_and_scores(client, models, sample, path, count, top_n):
    documents = [f"{a} {q}" for q in sample[0] for a in sample[1]][: 3 * count : 3]
    reply = post(client, path, model="reranker", query=QUERY, documents=documents, top_n=top_n)
    assert_ranked(reply["results"], models["reranker"].rank(QUERY, documents, top_n))


def test_top_n_reaches_a_model_with_early_exit_in_parts(client, models, sample, monkeypatch):
    model, asked = client.service.model("reranker").model, []
    rank = model.rank
    monkeypatch.setattr(model, "rank", lambda *a, top_k: asked.append(top_k) or rank(*a, top_k))
    monkeypatch.setattr(model, "early_exit", True)
    documents = [f"{a} {q}" for q in sample[0] for a in sample[1]][:780:3]
    reply = post(client, "/v2/rerank", query=QUERY, documents=documents, top_n=5)
    assert asked == [5] * 3
    assert_ranked(reply["results"], models["reranker"].rank(QUERY, documents, 5))


def test_a_regressors_relevance_spans_its_labels(client, models, sample):
    reply = post(client, "/models/encoder/rerank", query=QUERY, texts=sample[1][:5])
    expected = models["encoder"].rank(QUERY, sample[1][:5])
    assert_ranked(reply, expected, "score", lambda score: logistic(8 * (score - 2.5) / 4))


def test_tei_can_give_raw_scores_and_texts(client, models, sample):
    options = {"raw_scores": True, "return_text": True}
    reply = post(client, "/rerank", query=QUERY, texts=sample[1][:5], **options)
    expected = models["reranker"].rank(QUERY, sample[1][:5])
    assert_ranked(reply, expected, "score", float)
    assert [each["text"] for each in reply] == [each.text for each in expected]


def test_jina_reads_objects_and_returns_them(client, models):
    documents = [{"title": "reset", "text": "use the link", "id": None}, "we ship"]
    reply = post(client, "/v1/rerank", query="reset", documents=documents)
    assert_ranked(reply["results"], models["reranker"].rank("reset", ["use the link", "we ship"]))
    returned = {each["index"]: each["document"] for each in reply["results"]}
    assert returned == {0: documents[0], 1: {"text": "we ship"}}
    assert (reply["model"], reply["usage"]) == ("reranker", {"total_tokens": 6})

    options = {"rank_fields": ["title", "text"], "return_documents": False}
    reply = post(client, "/v1/rerank", query="reset", documents=documents[:1], **options)
    assert_ranked(reply["results"], models["reranker"].rank("reset", ["reset | use the link"]))
    assert "document" not in reply["results"][0]


def test_embeddings_come_as_numbers_or_base64(client, models):
    texts = ["use the link", "", "we ship"]
    reply = post(client, "/v1/embeddings", input=texts, dimensions=16)
    vectors = [each["embedding"] for each in reply["data"]]
    np.testing.assert_allclose(vectors, models["encoder"].embed(texts), atol=1e-5)
    assert (reply["model"], reply["usage"]["prompt_tokens"]) == ("encoder", 5)

    [only] = post(client, "/v1/embeddings", input=texts[0], encoding_format="base64")["data"]
    vector = np.frombuffer(base64.b64decode(only["embedding"]), "<f4")
    np.testing.assert_allclose(vector, vectors[0], atol=1e-5)


def test_predict_takes_rows_or_columns_and_drops_a_lone_outputs_name(client, models, sample):
    columns = {"text_a": sample[0][:3], "text_b": sample[1][:3]}
    pairs = list(zip(*columns.values(), strict=True))
    rows = [dict(zip(columns, pair, strict=True)) for pair in pairs]
    rows[0]["text_a"] = {"b64": base64.b64encode(pairs[0][0].encode() + b"\xff").decode()}
    scores = pytest.approx(models["reranker"].score(pairs).tolist(), abs=1e-5)
    assert post(client, "/v1/models/reranker:predict", instances=rows) == {"predictions": scores}
    assert post(client, "/v1/models/reranker:predict", inputs=columns) == {"outputs": scores}

    expected = models["classifier"].outputs(pairs)
    by_column = post(client, "/v1/models/classifier:predict", inputs=columns)["outputs"]
    by_row = post(client, "/v1/models/classifier/versions/1:predict", instances=rows)["predictions"]
    assert by_column["label"] == [row["label"] for row in by_row] == expected["label"].tolist()
    for name in ("score", "probabilities"):
        np.testing.assert_allclose(by_column[name], expected[name], atol=1e-5)
        np.testing.assert_allclose([row[name] for row in by_row], expected[name], atol=1e-5)


def test_embed_then_compare_gives_the_score(client, models, sample):
    path, (a, b) = "/v1/models/encoder:predict", (texts[:3] for texts in sample)
    inputs = {
        "embedding_a": post(client, path, signature_name="embed", instances=a)["predictions"],
        "embedding_b": post(client, path, signature_name="embed", inputs={"text": b})["outputs"],
    }
    scores = post(client, path, signature_name="compare", inputs=inputs)["outputs"]
    np.testing.assert_allclose(scores, models["encoder"].score(zip(a, b, strict=True)), atol=1e-5)


def test_the_status_and_the_list_of_models(client):
    ok = {"error_code": "OK", "error_message": ""}
    assert client.get("/v1/models/encoder").json() == {
        "model_version_status": [{"version": "1", "state": "AVAILABLE", "status": ok}]
    }
    assert client.get("/v1/models/encoder/versions/2/metadata").status_code == 404
    listed = [each["id"] for each in client.get("/v1/models").json()["data"]]
    assert listed == ["reranker", "encoder", "classifier"]


def test_health_metrics_and_the_openapi_page(client):
    labels = {"route": "/v1/models/{name}", "status": "404"}
    before = metric(client, "kmatch_requests_total", **labels) or 0
    client.get("/v1/models/secret")
    assert metric(client, "kmatch_requests_total", **labels) == before + 1
    page = client.get("/metrics").text
    assert 'kmatch_live_version{model="encoder"} 1.0' in page
    assert "secret" not in page
    assert client.get("/health").json() == {"status": "ok"}
    assert "/openapi.json" in client.get("/docs").text
    assert "/v2/rerank" in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize("path", ROUTES)
def test_limits_and_mistakes_are_refused_in_the_dialects_own_shape(client, path):
    body_of, place = ROUTES[path]

    def refusal(**request):
        response = client.post(path, **request)
        message = response.json()
        for key in place:
            message = message[key]
        return f"{response.status_code} {message}"

    assert client.post(path, json=body_of(["a"] * 299 + ["a" * 1000])).status_code == 200
    assert refusal(json=body_of(["a"] * 301)).startswith("413 A request may hold 300")
    for count in (1, 40):
        texts = ["a"] * count + ["a" * 1001]
        assert refusal(json=body_of(texts)).startswith("413 A text may have 1,000")
    for content in (b" " * 100_001, iter([b" " * 60_000] * 2)):  # The second declares no length.
        assert refusal(content=content).startswith("413 A request's body may have 100,000")
    for content in (b"{", b"\xff", b'"\\ud800"', b"[" * 10_000):
        assert refusal(content=content).startswith("400 The body is not JSON")
    for body in (None, [], {}, body_of([None])):
        assert refusal(json=body).startswith("400 ")


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v2/rerank", {"model": "hf://a/b", "query": "", "documents": []}, 404, "'reranker'"),
        ("/v2/rerank", {"query": "", "documents": [], "top_n": 0}, 400, "top_n"),
        ("/v1/rerank", {"query": "", "documents": [{"image": "a.png"}]}, 400, "needs a string"),
        ("/v1/embeddings", {"model": "reranker", "input": "a"}, 400, "no embeddings"),
        ("/v1/embeddings", {"input": "a", "dimensions": 8}, 400, "have 16 dimensions"),
        ("/v1/embeddings", {"input": [[1, 2]]}, 400, "check_embedding_ctx_length=False"),
        ("/v1/models/encoder:predict", {"signature_name": "x", "inputs": []}, 400, "embed"),
        ("/v1/models/encoder:predict", {"instances": [{"text": ""}]}, 400, "text_a, text_b"),
        ("/v1/models/encoder:predict", {"inputs": {"text_a": [""], "text_b": []}}, 400, "length"),
        ("/v1/models/encoder:predict", {"inputs": [], "instances": []}, 400, "either"),
    ],
)
def test_a_mistake_is_named(client, path, body, status, message):
    response = client.post(path, json=body)
    assert response.status_code == status
    assert message in response.text


NAMES = st.sampled_from(["text", "text_a", "text_b", "embedding_a", "embedding_b", "b64"])
VALUES = st.recursive(
    st.none()
    | st.text(max_size=5)
    | st.integers()
    | st.floats(-1e300, 1e300).map(lambda x: [x] * 16),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=4,
)
INPUTS = {
    "": ["text_a", "text_b"],
    "embed": ["text"],
    "compare": ["embedding_a", "embedding_b"],
}


@hypothesis.settings(derandomize=True, deadline=None, database=None, max_examples=60)
@hypothesis.given(st.sampled_from(list(INPUTS)), VALUES)
def test_predict_answers_or_refuses_any_value(client, signature, value):
    row = dict.fromkeys(INPUTS[signature], value)
    for body in ({"instances": [row]}, {"inputs": row}, {"instances": value}, {"inputs": value}):
        body["signature_name"] = signature
        assert client.post("/v1/models/encoder:predict", json=body).status_code in (200, 400)
