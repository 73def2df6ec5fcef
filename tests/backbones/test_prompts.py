"""A backbone's prompts open the right texts, once, in training and wherever the model scores."""

import shutil

import numpy as np
import pytest

import kmatch
from kmatch.tokenization.vocabulary import Vocabulary
from tests.support.models import assert_close

TEXTS = ["reset my password", "", "we ship daily"]


@pytest.fixture(scope="module")
def e5(tiny_backbone, tmp_path_factory):
    return shutil.copytree(tiny_backbone, tmp_path_factory.mktemp("models") / "e5-small-v2")


def loaded(folder):
    model = kmatch.load(folder)
    model.runtime.expect_few_calls()
    return model


def test_each_side_gets_its_prompt_and_never_twice(e5, tiny_backbone):
    prompted, plain = loaded(e5), loaded(tiny_backbone)
    for side, prompt in (("a", "query: "), ("b", "passage: ")):
        by_hand = [prompt + text for text in TEXTS]
        expected = plain.embed(by_hand)
        assert_close(prompted.runtime.embed(TEXTS, side), expected)
        assert_close(prompted.embed(by_hand), expected)
    assert_close(prompted.embed(["Query:how"]), plain.embed(["query: how"]))
    assert not prompted.symmetric


def test_a_prompt_counts_towards_the_limit_once(e5, caplog):
    model = loaded(e5)
    room = model.limit.tokens() - 2 - len(model.runtime.tokenize(["passage: "]).token_ids)
    fits, too_long = "a " * room, "a " * (room + 1)
    model.embed([fits, f"passage: {fits}"], "b")
    assert not any("cut" in message for message in caplog.messages)
    model.embed([too_long], "b")
    model.score([("a", too_long)])
    assert sum("1 text was cut" in message for message in caplog.messages) == 2


def test_a_prompt_does_not_hide_that_a_text_is_unreadable(e5):
    assert loaded(e5).score([("☃", "☂")])[0] <= 0


@pytest.mark.parametrize(
    ("task", "flags", "expected"),
    [
        ("ranking", {}, ("query: ", "passage: ")),
        ("ranking", {"symmetric": True}, ("query: ", "query: ")),
        ("binary", {}, ("query: ", "query: ")),
        ("binary", {"prompts": "sides"}, ("query: ", "passage: ")),
        ("ranking", {"prompts": "none"}, ("", "")),
    ],
)
def test_only_a_query_and_a_document_differ(stage, pair_files, e5, tmp_path, task, flags, expected):
    data = {"train_file": pair_files[task], "run_dir": tmp_path}
    stage("ingest", matcher="sbert", backbone=e5, **data, **flags)
    assert Vocabulary.load(tmp_path / "tokens").prompts == expected


@pytest.mark.slow
def test_an_export_has_the_prompts_of_training(stage, tiny_flags, evaluated, e5, tmp_path):
    stage("train", **tiny_flags("sbert") | {"backbone": e5}, folds=0, run_dir=tmp_path / "run")
    model = kmatch.load(kmatch.export(tmp_path / "run", tmp_path / "export"))
    pairs, records = evaluated(tmp_path / "run")
    expected, (a, b) = np.array([r["score"] for r in records]), map(list, zip(*pairs, strict=True))
    assert_close(model.score(pairs), expected)
    assert_close(model.compare(model.embed(a), model.runtime.embed(b, "b")), expected)
    assert not np.allclose(model.embed(b), model.runtime.embed(b, "b"), atol=1e-3)
