"""Exports score correctly in TF Serving's TensorFlow, run in KMATCH_SERVING_PYTHON."""

import numpy as np
import pytest

import kmatch
from kmatch.storage.exports import read_metadata
from tests.support.refusals import refused
from tests.support.text_ops import unserved_ops

# The `serve` fixture skips a test where there is no such Python.
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("serve")]

MODELS = {
    "re2": "ranking",
    "decatt": "classification",
    "ri_match": "binary",
    "sbert": "regression",
    "bert": "ranking",
}
BLENDED = ["blended sbert", "blended bert", "lexical"]
FLOAT32 = [*MODELS, "sentencepiece", "words", *BLENDED]
AWKWARD = [b"", b" ", b"\xff\xfe reset \xc3", b"\0", b"password " * 300_000, b"x" * 3_000_000]


def request(signature="serving_default", **inputs):
    return signature, inputs


def requests_for(version, pairs):
    text_a, text_b = map(list, zip(*pairs, strict=True))
    requests = {
        "dev": request(text_a=text_a, text_b=text_b),
        "alone": request(text_a=text_a[:1], text_b=text_b[:1]),
        "large": request(text_a=text_a * 20, text_b=text_b * 20),
        "none": request(text_a=[], text_b=[]),
        "blank": request(text_a=[""], text_b=[""]),
        "uneven": request(text_a=text_a[:1], text_b=text_b),
        "awkward": request(text_a=[*AWKWARD, *text_a], text_b=[*AWKWARD[::-1], *text_b]),
    }
    if read_metadata(version)["matcher"] == "sbert":
        requests["embed"] = request("embed", text=[*text_a, *AWKWARD])
    return requests


@pytest.fixture(scope="module")
def runs(trained, blended, sentencepiece_run, words_run):
    runs = {matcher: trained(matcher, task=task) for matcher, task in MODELS.items()}
    runs |= {name: blended(name.split()[-1]) for name in BLENDED}
    return runs | {"sentencepiece": sentencepiece_run, "words": words_run, "bfloat16": runs["re2"]}


@pytest.fixture(scope="module")
def versions(runs, exported, words_export, sentencepiece_export, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    return {matcher: exported(matcher, task) for matcher, task in MODELS.items()} | {
        **{name: runs[name].parent / "faq/1" for name in BLENDED},
        "words": words_export,
        "sentencepiece": sentencepiece_export,
        "bfloat16": kmatch.export(
            runs["bfloat16"], folder / "bfloat16", precision="mixed_bfloat16", force=True
        ),
    }


@pytest.fixture(scope="module")
def served(serve, runs, versions, evaluated):
    """What one other process made of every export."""
    return serve(
        {
            name: (version, requests_for(version, evaluated(runs[name])[0]))
            for name, version in versions.items()
        }
    )


@pytest.mark.parametrize("name", FLOAT32)
def test_gives_what_evaluate_wrote(served, runs, evaluated, name):
    _, records = evaluated(runs[name])
    answer, scores = served[name]["dev"], [record["score"] for record in records]
    assert np.ptp(scores) > 1e-3
    np.testing.assert_allclose(answer["score"], scores, rtol=0, atol=1e-4)
    if "probabilities" in records[0]:
        probabilities = [list(record["probabilities"].values()) for record in records]
        np.testing.assert_allclose(answer["probabilities"], probabilities, rtol=0, atol=1e-4)
        assert answer["label"] == [record["predicted_label"] for record in records]


def test_bfloat16_is_near_float32(served):
    reduced, full = (served[name]["dev"]["score"] for name in ("bfloat16", "re2"))
    assert 0 < np.abs(np.subtract(reduced, full)).max() < 0.05 * np.abs(full).max()


@pytest.mark.parametrize("name", FLOAT32)
def test_a_pair_scores_the_same_whatever_shares_its_batch(served, name):
    scores = {key: answer.get("score") for key, answer in served[name].items()}
    assert scores["none"] == []
    assert np.isfinite([*scores["blank"], *scores["awkward"]]).all()
    np.testing.assert_allclose(scores["alone"], scores["dev"][:1], atol=1e-4)
    np.testing.assert_allclose(scores["large"], scores["dev"] * 20, atol=1e-4)
    np.testing.assert_allclose(scores["awkward"][len(AWKWARD) :], scores["dev"], atol=1e-4)


@pytest.mark.parametrize("name", FLOAT32)
def test_sides_of_different_sizes_are_refused(served, name):
    assert "same number of texts" in served[name]["uneven"]["error"]


@pytest.mark.parametrize("name", [*FLOAT32, "bfloat16"])
def test_uses_only_ops_that_the_server_can_run(versions, name):
    assert unserved_ops(versions[name]) == set()


@pytest.mark.parametrize("name", FLOAT32)
def test_warm_up_requests_run_every_signature(served, name):
    answers = [answer for key, answer in served[name].items() if "warm-up" in key]
    outputs = {output for answer in answers for output in answer} - {"label", "probabilities"}
    expected = {"score", "embedding"} if "sbert" in name else {"score"}
    assert outputs == expected | (
        {"ids", "texts", "scores", "answered"} if name in BLENDED else set()
    )


def test_a_blended_encoder_ranks_by_its_whole_score_and_does_not_compare(runs, versions, evaluated):
    pairs, records = evaluated(runs["blended sbert"])
    model = kmatch.load(versions["blended sbert"])
    ranked = model.rank(pairs[0][0], [answer for _, answer in pairs[:5]])
    scores = [each.score for each in sorted(ranked)]
    np.testing.assert_allclose(scores, [record["score"] for record in records[:5]], atol=1e-4)
    with refused("also weighs the texts' spelling"):
        model.compare(*[model.embed(["a"])] * 2)


def test_embeds_as_the_run_does(served, runs, evaluated):
    pairs, _ = evaluated(runs["sbert"])
    expected = kmatch.load(runs["sbert"]).embed([text_a for text_a, _ in pairs])
    embeddings = np.array(served["sbert"]["embed"]["embedding"])
    assert embeddings.shape == (len(pairs) + len(AWKWARD), 16)
    assert np.isfinite(embeddings).all()
    np.testing.assert_allclose(embeddings[: len(pairs)], expected, rtol=0, atol=1e-4)
