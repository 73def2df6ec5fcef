"""A portable export scores and answers as its run does, and int8 serves for runs too."""

import json
import shutil

import numpy as np
import pytest

import kmatch
from kmatch.inference.portable import conversion
from kmatch.inference.portable.runtime import PortableRuntime
from kmatch.storage import exports
from tests.support.refusals import refused

pytestmark = pytest.mark.slow

ODD_PAIRS = [
    ("", ""),
    ("  reset [SEP] it\n", " "),
    ("密码 错误", "订单 取消"),  # The tiny vocabulary cannot read these.
    ("my order " * 500, "\ud800SR-1200 costs $5.99"),
]


@pytest.fixture(scope="module")
def pairs(sample):
    return [*zip(*sample, strict=False), *ODD_PAIRS]


@pytest.fixture(scope="module")
def in_int8(trained, tmp_path_factory):
    return kmatch.export(trained("bert"), tmp_path_factory.mktemp("int8"), format="portable")


@pytest.mark.parametrize(
    ("matcher", "task", "flags"),
    [
        ("bert", "classification", {"symmetric": True}),
        ("sbert", "binary", {"blend": True, "folds": 0}),
        ("re2", "regression", {"symmetric": True}),
        ("lexical", "ranking", None),
    ],
)
def test_float32_predicts_as_the_run_does(
    stage, tiny_flags, pair_files, pairs, tmp_path, matcher, task, flags
):
    own = tiny_flags(matcher, task=task) | flags if flags else {"train_file": pair_files[task]}
    stage("train", **own, matcher=matcher, run_dir=tmp_path / "run")
    version = kmatch.export(
        tmp_path / "run", tmp_path / "out", format="portable", precision="float32"
    )
    run, portable = kmatch.load(tmp_path / "run"), kmatch.load(version)
    assert portable.predict(pairs) == [pytest.approx(row, abs=1e-4) for row in run.predict(pairs)]
    assert portable.predict([]) == []
    if run.embeds:
        texts = [text for text, _ in pairs]
        np.testing.assert_allclose(portable.embed(texts), run.embed(texts), atol=1e-4)
        assert portable.embed([]).shape == run.embed([]).shape


def test_an_int8_score_does_not_depend_on_its_batch(deep_export, pairs):
    model = kmatch.load(deep_export)
    assert b"DynamicQuantizeMatMul" in model.runtime.network.whole
    assert model.score(pairs).tolist() == [model.score([pair])[0] for pair in pairs]


def test_a_run_in_int8_is_converted_once_and_evaluates(
    stage, trained, in_int8, tmp_path, monkeypatch
):
    run = shutil.copytree(trained("bert"), tmp_path / "run")
    stage("evaluate", run_dir=run, precision="int8")
    rows = list(map(json.loads, (run / "eval/dev-int8/predictions.jsonl").read_text().splitlines()))
    monkeypatch.delattr(conversion, "convert")
    for model in (kmatch.load(run, precision="int8"), kmatch.load(in_int8)):
        assert model.metadata["precision"] == "int8"
        assert model.score(rows).tolist() == [row["score"] for row in rows]


def test_a_teacher_gives_its_own_logits_for_unreadable_pairs(in_int8):
    texts = ["密码 错误"], ["订单 取消"]
    assert PortableRuntime(in_int8).logits(*texts) == -20
    assert PortableRuntime(in_int8, lowers_unreadable=False).logits(*texts) > -10


@pytest.mark.parametrize("has_encoder", [False, True])
def test_an_export_answers_from_its_own_faq(trained, sample, table, tmp_path, has_encoder):
    queries, answers = sample
    flags = {"shortlist": "bm25", "shortlist_size": 7, "top_k": 3, "cutoff": 0.0}
    if has_encoder:
        encoder = shutil.copytree(trained("sbert", task="regression"), tmp_path / "encoder")
        flags["shortlist"] = str(encoder)
    file = table("faq.csv", answer=answers)
    expected = kmatch.faq(kmatch.load(trained("bert"), "int8"), file, **flags).answers(queries)
    flags |= {"format": "portable", "candidates_file": file}
    version = kmatch.export(trained("bert"), tmp_path / "out", **flags)
    file.unlink()
    shutil.rmtree(tmp_path / "encoder", ignore_errors=True)
    assert kmatch.faq(version).answers(queries) == expected


def test_damage_to_any_file_is_noticed(in_int8, tmp_path):
    version = shutil.copytree(in_int8, tmp_path / "1")
    for path in (version / "portable").rglob("*.*"):
        whole = path.read_bytes()
        path.write_bytes(whole[:-9] + b"\xff" + whole[-8:])
        with refused("damaged"):
            kmatch.load(version)
        path.write_bytes(whole)
    assert kmatch.load(version).task == "ranking"


def test_a_folder_keeps_to_one_format(trained, in_int8):
    with refused("its format, portable, and this model has savedmodel"):
        kmatch.export(trained("bert"), in_int8.parent)
    assert exports.versions(in_int8.parent) == [in_int8]


@pytest.mark.parametrize(
    ("matcher", "flags", "message"),
    [
        ("ri_match", {"format": "portable"}, "ri_match has no portable"),
        ("re2", {"precision": "int8"}, "needs --format=portable"),
        ("re2", {"format": "portable", "precision": "mixed_bfloat16"}, "int8 or float32"),
    ],
)
def test_what_has_no_such_form_is_refused(trained, tmp_path, matcher, flags, message):
    with refused(message):
        kmatch.export(trained(matcher), tmp_path, **flags)
    assert exports.versions(tmp_path) == []
