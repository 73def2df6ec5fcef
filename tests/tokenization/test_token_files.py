"""Ingested pairs become the token ids and the embedding table that training reads."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from kmatch.backbones import hub
from kmatch.data import tokens
from kmatch.data.tokens import Tokens
from kmatch.storage import artifacts
from kmatch.storage.run import Run
from kmatch.tokenization import embeddings, sources, token_files
from kmatch.tokenization.vocabulary import Vocabulary
from tests.support.refusals import refused

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TRAIN = [("The cat sat.", "the rare cat"), ("", "cat " * 9), ("the cat?", "Zebra")]
DEV = [("the unseen cat", "sat")]
FILE_WORDS = ["The", ",", "the", "cat", "New York", "sat", "common", "rare", "unseen", "unused"]


@pytest.fixture
def write(ingested, tmp_path):
    def run(embeddings=None, backbone=None, train=TRAIN):
        data = ingested(train=train, dev=DEV)
        settings = {"embeddings": embeddings, "backbone": backbone, "max_length": 8}
        token_files.write_tokens(Run(data.parent), **settings)
        manifest = artifacts.read_manifest(tmp_path / "tokens")
        assert manifest["fingerprint"] == sources.tokens_fingerprint(Run(data.parent), **settings)
        return tmp_path / "tokens"

    return run


@pytest.fixture
def vector_file(tmp_path):
    def save(vectors):
        rows = zip(FILE_WORDS, vectors, strict=True)
        path = tmp_path / "vectors.txt"
        path.write_text("".join(f"{word} {' '.join(map(str, row))}\n" for word, row in rows))
        return str(path)

    return save


def standardised(table):
    centred = table - table.mean(axis=0)
    return 6 * centred / np.linalg.norm(centred, axis=1, keepdims=True)


def summary(folder):
    return artifacts.read_json(folder / artifacts.SUMMARY)


@pytest.mark.slow
def test_a_hub_model_gives_its_input_table(write):
    weights = safetensors.numpy.load_file(hub.model_folder(MINILM, "x") / "model.safetensors")
    expected = standardised(weights["embeddings.word_embeddings.weight"].astype(np.float64))
    folder = write(MINILM)
    table = tokens.load_embeddings(folder)
    assert table.dtype == np.float32
    np.testing.assert_allclose(table, expected, atol=1e-5)
    assert summary(folder)["pretrained"]


@pytest.mark.slow
def test_a_backbone_needs_no_weights(write, tokenizer_folder, tmp_path):
    (tmp_path / "model").mkdir()
    shutil.copy(tokenizer_folder(MINILM) / "vocab.txt", tmp_path / "model")
    folder = write(backbone=str(tmp_path / "model"))
    assert Tokens.open(folder / "train").token_ids_a[0].tolist() == [1996, 4937, 2938, 1012]
    assert not (folder / tokens.EMBEDDINGS_FILE).exists()
    with refused(r"--embeddings=.* has no word embeddings"):
        write(embeddings=str(tmp_path / "model"))


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_a_vector_file_gives_its_common_words_and_trains(write, vector_file, monkeypatch, scale):
    monkeypatch.setattr(embeddings, "COMMON_WORDS", 4)
    vectors = np.random.default_rng(0).normal(3, 1, size=(len(FILE_WORDS), 5))
    folder = write(vector_file(vectors * scale))
    assert Vocabulary.load(folder).tokens == ("the", "cat", "sat", "common", "rare")
    rows = [FILE_WORDS.index(word) for word in ("The", "cat", "sat", "common", "rare")]
    table = tokens.load_embeddings(folder)
    np.testing.assert_allclose(table[:5], standardised(vectors[rows]), atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(table, axis=1), 6, rtol=1e-5)
    assert len(table) == Vocabulary.load(folder).size


def test_random_embeddings_cover_train_alone_and_repeat(write):
    table = tokens.load_embeddings(write("random")).copy()
    folder = write("random")
    assert Vocabulary.load(folder).tokens == ("cat", "the", "sat", "rare", "zebra")
    np.testing.assert_array_equal(tokens.load_embeddings(folder), table)
    np.testing.assert_allclose(np.linalg.norm(table, axis=1), 6, rtol=1e-5)
    assert not summary(folder)["pretrained"]


def test_the_summary_counts_lengths_cuts_and_unknown_words(write):
    found = summary(write("random"))
    train, dev = found["splits"]["train"], found["splits"]["dev"]
    assert train["lengths_a"] == {"mean": 5 / 3, "median": 2, "p95": 3, "max": 3, "empty": 1}
    assert (train["truncated_share"], train["unknown_share"]) == (1 / 6, 0)
    assert (dev["truncated_share"], dev["unknown_share"]) == (0, 1 / 4)
    assert "25.0% of dev" in sources.describe(found)


@pytest.mark.parametrize(("most_texts", "most_bytes"), [(1, 1000), (7, 1000), (1000, 10)])
def test_stored_ids_are_the_tokenizers_however_chunked(write, monkeypatch, most_texts, most_bytes):
    monkeypatch.setattr(token_files, "_CHUNK_TEXTS", most_texts)
    monkeypatch.setattr(token_files, "_CHUNK_BYTES", most_bytes)
    generator = np.random.default_rng(0)

    def text():
        return " ".join(generator.choice(["a", "Bb", "花", "é"], generator.integers(12)))

    train = [("", "")] + [(text(), text()) for _ in range(40)] + [("", "")] * 2
    folder = write("random", train=train)
    stored = Tokens.open(folder / "train")
    tokenizer = token_files.load_tokenizer(folder)
    expected = [ids for texts in zip(*train, strict=True) for ids in tokenizer(tf.constant(texts))]
    for found, ids in zip(vars(stored).values(), expected, strict=True):
        assert [found[row].tolist() for row in range(len(stored))] == ids.to_list()


@pytest.mark.slow
def test_unreadable_text_is_refused_with_embeddings_that_can_read_it(write, tmp_path):
    chinese = [("蚂蚁借呗等额还款可以换成先息后本吗", "借呗有先息到期还本吗")]
    with refused(r"cannot read this text.*multilingual.*=random"):
        write(MINILM, train=chinese)
    assert not (tmp_path / "tokens").exists()
    assert summary(write("random", train=chinese))["splits"]["train"]["unknown_share"] == 0


def test_a_file_is_identified_by_its_content_and_hashed_once(tmp_path, monkeypatch):
    first, copy = tmp_path / "first.txt", tmp_path / "copy.txt"
    for path in (first, copy):
        path.write_text("a 1 2\n")
    identity = sources.embeddings_identity(str(first))
    assert sources.embeddings_identity(str(copy)) == identity
    copy.write_text("a 1 2.5\n")
    assert sources.embeddings_identity(str(copy)) != identity
    monkeypatch.delattr("hashlib.file_digest")
    assert sources.embeddings_identity(str(first)) == identity
    assert sources.embeddings_identity(f"hf://{MINILM}") == MINILM


def test_a_local_model_is_identified_by_its_files(tmp_path):
    (tmp_path / "vocab.txt").write_text("a\n")
    identity = hub.model_identity(str(tmp_path))
    (tmp_path / "README.md").write_text("Notes")
    assert hub.model_identity(str(tmp_path)) == identity
    (tmp_path / "model.safetensors").write_text("weights")
    assert hub.model_identity(str(tmp_path)) != identity


WITHOUT_TENSORFLOW = """
import pathlib, sys
sys.modules["tensorflow"] = sys.modules["tensorflow_text"] = None
from kmatch.data import tokens
from kmatch.storage.run import Run
from kmatch.tokenization import sources, vocabulary
folder = pathlib.Path(sys.argv[1])
assert len(tokens.Tokens.open(folder / "train")) == 3
assert len(tokens.load_embeddings(folder)) == vocabulary.Vocabulary.load(folder).size
sources.tokens_fingerprint(Run(folder.parent), embeddings="random", backbone=None, max_length=8)
"""


def test_reading_needs_no_tensorflow(write):
    subprocess.run([sys.executable, "-c", WITHOUT_TENSORFLOW, write("random")], check=True)
