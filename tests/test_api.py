"""The Python API loads, scores, ranks and trains, and names the argument that is wrong."""

import multiprocessing
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import kmatch
from kmatch import UserError
from kmatch.storage import artifacts

PAIRS = [("Where is my order?", "Orders ship in two days."), ("Can I pay by card?", "Café")]
TINY = {"matcher": "decatt", "embeddings": "random", "hidden_dim": 8, "max_steps": 1}


@pytest.fixture(scope="module")
def ranker(exported):
    return kmatch.load(exported())


@pytest.mark.slow
def test_imports_no_more_than_it_needs(exported):
    script = f"""
import sys
from kmatch import export, load, train
assert "tensorflow" not in sys.modules
assert load({str(exported())!r}).score([("a", "b")]).shape == (1,)
assert not {{"kmatch.layers", "kmatch.matchers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_run_and_its_export_predict_what_evaluate_wrote(trained, exported, evaluated):
    run = trained("decatt", task="classification")
    pairs, records = evaluated(run)
    expected = [
        pytest.approx(
            {"score": record["score"], "predicted_label": record["predicted_label"]}
            | {f"probability_{name}": p for name, p in record["probabilities"].items()},
            abs=1e-4,
        )
        for record in records
    ]
    assert kmatch.load(run).predict(pairs) == expected
    assert kmatch.load(exported("decatt", "classification")).predict(pairs) == expected


@pytest.mark.parametrize(
    "pairs",
    [
        iter(PAIRS),
        np.array(PAIRS),
        [{"text_b": b, "text_a": a} for a, b in PAIRS],
        pd.DataFrame([(1, b, a) for a, b in PAIRS], columns=["id", "answer", "question"]),
        [(a + "\ud83d", b) for a, b in PAIRS],
    ],
)
def test_pairs_come_in_many_forms(ranker, pairs):
    np.testing.assert_array_equal(ranker.score(pairs), ranker.score(PAIRS))


@pytest.mark.parametrize("repeats", [0, 2500])
def test_any_number_of_pairs(ranker, repeats):
    expected = np.tile(ranker.score(PAIRS), repeats)
    np.testing.assert_allclose(ranker.score(PAIRS * repeats), expected, atol=1e-5, strict=True)


def test_a_model_pickles_by_its_path(ranker, trained):
    for model in (ranker, kmatch.load(trained())):
        pickled = pickle.dumps(model)
        assert len(pickled) < 5000
        np.testing.assert_array_equal(pickle.loads(pickled).score(PAIRS), model.score(PAIRS))


@pytest.mark.slow
def test_a_pickled_model_never_turns_into_another(ranker, exported, tmp_path):
    version = shutil.copytree(ranker.path, tmp_path / "1")
    pickled = pickle.dumps(kmatch.load(version))
    shutil.copytree(exported("sbert", "regression"), version, dirs_exist_ok=True)
    with pytest.raises(UserError, match="has changed"):
        pickle.loads(pickled).score(PAIRS)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_gets_an_error_and_does_not_hang(ranker):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for function, argument in ((ranker.score, PAIRS), (kmatch.load, ranker.path)):
            with pytest.raises(UserError, match="spawn"):
                pool.apply_async(function, [argument]).get(timeout=30)


def test_rank_orders_by_score(ranker):
    query, texts = PAIRS[0][0], ["Use the link.", "Orders ship in two days.", "", "No."]
    scores = ranker.score([(query, text) for text in texts]).tolist()
    expected = sorted(zip(range(4), texts, scores, strict=True), key=lambda row: -row[2])
    assert ranker.rank(query, texts) == expected
    assert ranker.rank(query, iter(texts), top_k=2) == expected[:2]
    assert ranker.rank(query, []) == []


def test_embeddings_are_what_sbert_scores_with(exported, evaluated, trained):
    model = kmatch.load(exported("sbert", "regression"))
    pairs, _ = evaluated(trained("sbert", task="regression"))
    u, v = (model.embed(side) for side in zip(*pairs, strict=True))
    cosines = (u * v).sum(axis=1) / np.linalg.norm(u, axis=1) / np.linalg.norm(v, axis=1)
    assert np.corrcoef(cosines, model.score(pairs))[0, 1] > 0.9999


def test_sbert_ranks_by_the_pairs_scores_whatever_it_ranked_before(exported):
    model = kmatch.load(exported("sbert", "regression"))
    texts = ["We ship daily.", "Use the reset link.", "We ship daily."]
    for query in ("Where is my order?", "I forgot my password", "We ship daily."):
        for _ in range(2):
            ranked = sorted(model.rank(query, texts))
            alone = [model.score([(query, text)])[0] for text in texts]
            np.testing.assert_allclose([each.score for each in ranked], alone, atol=1e-5)
        texts[0] += " Or weekly."  # The same list, changed in place.
    assert model.rank("Anything?", []) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.score(("ab", "cd")), "even for one pair"),
        (lambda model: model.score([("a", "b", 1)]), r"pairs\[0\]"),
        (lambda model: model.score([("a", "b"), ("a", None)]), r"None in pairs\[1\]"),
        (lambda model: model.score(pd.DataFrame(PAIRS)), "'question' and 'answer'"),
        (lambda model: model.rank("a", "one text"), "list of texts"),
        (lambda model: model.rank(["a"], ["b"]), "one text"),
        (lambda model: model.rank("a", ["b"], top_k=-1), "at least 0"),
        (lambda model: model.embed(["a"]), "Only sbert"),
        (lambda model: kmatch.load(model.path, "mixed_bfloat16"), "exported in float32"),
        (lambda model: kmatch.load(model.path / "variables"), "neither a run nor an export"),
        (lambda model: kmatch.load(model.path / "absent"), "does not exist"),
    ],
)
def test_mistakes_are_named(ranker, call, message):
    with pytest.raises(UserError, match=message):
        call(ranker)


@pytest.mark.slow
def test_a_frame_trains_the_model_that_its_file_does(trained, tiny_flags, tmp_path):
    flags = tiny_flags("decatt", task="classification")
    frame = pd.read_csv(flags.pop("train_file"))
    config = flags.pop("flagfile")
    model = kmatch.train(frame, matcher=config, **flags, run_dir=tmp_path / "run")
    from_file = kmatch.load(trained("decatt", task="classification"))
    np.testing.assert_allclose(model.score(frame), from_file.score(frame), atol=1e-4)


@pytest.mark.slow
def test_tuples_train_once_with_their_dev_and_warnings(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    rows = [(f"query {n // 2}", f"text {n}", np.int64(3 + n % 2), n // 2) for n in range(20)]
    rows += [("query 0", None, 3, 0), ("query 0", "text", -1, 0)]
    settings = {**TINY, "dev": rows[:4], "positive_label": 4, "ignore_label": -1}
    model = kmatch.train(rows, **settings)
    splits = artifacts.read_json(model.path / "data/summary.json")["splits"]
    assert (model.task, splits["train"]["pairs"], splits["dev"]["pairs"]) == ("ranking", 20, 4)
    assert "left out 1 row with a blank cell" in caplog.text
    assert kmatch.train(rows, **settings).path == model.path


@pytest.mark.parametrize(
    ("pairs", "settings", "message"),
    [
        (None, {}, "is None"),
        ([], {}, "^`pairs` is empty"),
        ([("a",)], {}, r"pairs\[0\]"),
        ([("a", "b", 0), ("a", "c", 1), ("d", "e", "?")], {}, "^`pairs`, row 3"),
        ([("a", "b", 0)], {"epoch": 1}, "no setting named 'epoch'"),
    ],
)
def test_training_mistakes_name_the_argument(pairs, settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        kmatch.train(pairs, **TINY, **settings, run_dir=tmp_path)


@pytest.mark.slow
def test_settings_may_be_numpy_numbers_but_not_other_types(pair_files, tmp_path):
    with pytest.raises(UserError, match="`epochs` must be of type int"):
        kmatch.train(pair_files["binary"], **TINY, epochs="3", run_dir=tmp_path)
    kmatch.train(pair_files["binary"], **TINY, seed=np.int64(3), run_dir=tmp_path)
    assert artifacts.read_manifest(tmp_path / "train")["settings"]["seed"] == 3
