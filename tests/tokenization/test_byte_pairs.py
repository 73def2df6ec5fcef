"""RoBERTa's byte-level BPE agrees with Hugging Face's tokenizers library."""

import json
import random
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tokenizers

import kmatch
from kmatch.tokenization.patterns import ALPHABET, O200K
from kmatch.tokenization.pretrained_vocabulary import read_vocabulary
from kmatch.tokenization.tokenizers import Tokenizer
from kmatch.tokenization.vocabulary import Vocabulary
from tests.support.refusals import refused

MERGES = [("Ġ", "a"), ("a", "b"), ("Ġa", "b"), ("Ġ", "Ġ")]
SPLITTER = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
_SPLIT = {"type": "Split", "pattern": {"Regex": O200K}, "behavior": "Isolated", "invert": False}
O200K_SPLITTER = {"type": "Sequence", "pretokenizers": [_SPLIT, SPLITTER | {"use_regex": False}]}


def describe(merges=MERGES, splitter=SPLITTER, normalizer=None, **model):
    tokens = dict.fromkeys(["<s>", "<pad>", "</s>", "<unk>", *ALPHABET, *map("".join, merges)])
    ids = {token: index for index, token in enumerate(tokens)}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": normalizer,
        "pre_tokenizer": splitter,
        "model": {"type": "BPE", "vocab": ids, "merges": merges, **model},
    }


def write(folder, **json_files):
    for name, content in json_files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def load(folder, max_length=4096):
    return Tokenizer(read_vocabulary(folder, "model"), max_length)


def assert_agrees(folder, texts):
    oracle = tokenizers.Tokenizer.from_file(folder / "tokenizer.json").compile()
    stripped = [text.strip() for text in texts]
    theirs = [list(each.ids) for each in oracle.encode_batch(stripped, add_special_tokens=False)]
    assert load(folder)(tf.constant(texts))[0].to_list() == theirs


@pytest.mark.parametrize("seed", range(4))
def test_merges_that_no_training_would_give(tmp_path, seed):
    """Some of these tokens can be made in two ways, and some in none."""
    generator, tokens, merges = random.Random(seed), ["a", "b", "Ġ"], []
    while len(merges) < 60:
        pair = tuple(generator.choices(tokens, [len(token) ** -3 for token in tokens], k=2))
        if pair not in merges:
            merges.append(pair)
            tokens.append("".join(pair))
    texts = ["".join(generator.choices("aaabb ", k=generator.randrange(40))) for _ in range(500)]
    assert_agrees(write(tmp_path, tokenizer=describe(merges)), [*texts, "ab" * 2000, "a" * 4001])


@pytest.mark.parametrize("splitter", [SPLITTER, O200K_SPLITTER])
def test_added_tokens_whole_words_and_missing_bytes(tmp_path, splitter):
    """ModernBERT's tokenizers have these, and normalize to NFC."""
    description = describe(splitter=splitter, normalizer={"type": "NFC"}, ignore_merges=True)
    ids = description["model"]["vocab"]
    ids["baa"] = ids.pop(ALPHABET[7])  # No merge makes this word, and no token is the bell.
    rules = dict.fromkeys(["single_word", "lstrip", "rstrip", "special"], False)
    description["added_tokens"] = [
        {"id": len(ids) + n, "content": token, "normalized": True, **rules}
        for n, token in enumerate(["  ", "   ", "[a|b]"])
    ]
    generator = random.Random(0)
    parts = [*"aab   \n\t\a.1A", "baa", "[a|b]", "'s", "e\u0301", "\r\n", "1234"]
    texts = ["".join(generator.choices(parts, k=generator.randrange(14))) for _ in range(1000)]
    assert_agrees(write(tmp_path, tokenizer=description), texts)
    word_ids = load(tmp_path)(["a\a\a\a a  b", "a b a"])[1].to_list()
    assert word_ids[1] == load(tmp_path)(["a b a"])[1].to_list()[0]


def test_sentencepiece_logs_nothing(tmp_path, capfd):
    assert_agrees(write(tmp_path, tokenizer=describe([("x", "y")])), ["xy \uffff \ufffe"])
    assert "normaliz" not in capfd.readouterr().err


def test_a_prefix_space(tmp_path):
    description = describe(splitter=SPLITTER | {"add_prefix_space": True})
    assert_agrees(write(tmp_path, tokenizer=description), ["ab", " ab", "\nab\nab", "花", ""])
    write(tmp_path, tokenizer_config={"add_prefix_space": False})
    assert load(tmp_path).spell("ab") == ["ab"]


def test_sentence_transformers_lower_casing(tmp_path):
    write(tmp_path, tokenizer=describe(), sentence_bert_config={"do_lower_case": True})
    assert load(tmp_path).spell("AB Ab") == ["ab", "▁ab"]


def test_tokens_are_spelled_in_whole_characters(tmp_path):
    tokenizer = load(write(tmp_path, tokenizer=describe()), max_length=8)
    assert tokenizer.spell("ab ab\né花 ab") == ["ab", "▁ab", "▁", "é", "é", "花", "花", "花"]
    assert tokenizer.spell("") == []


def test_word_ids_are_those_of_cased_wordpiece(tmp_path):
    text = tf.constant(["ab Cab, ab2 don't 花呗 é"])
    wordpiece = Vocabulary(kind="wordpiece", size=2, tokens=("[UNK]", "##a"), unknown_id=0)
    words = Tokenizer(wordpiece, 64)(text)[1].values.numpy()
    pieces = [1, 3, 1, 2, 4, 1, 1, 4, 3, 3]
    ours = load(write(tmp_path, tokenizer=describe()))(text)[1].values.numpy()
    assert list(ours) == list(np.repeat(words, pieces))


def test_vocab_and_merges_files_read_alike(tmp_path):
    description = describe()
    write(tmp_path, vocab=description["model"]["vocab"])
    lines = ["#version: 0.2", *map(" ".join, MERGES)]
    (tmp_path / "merges.txt").write_text(" \r\n".join(lines) + "\n\n", "utf-8")
    from_files = read_vocabulary(tmp_path, "model")
    assert read_vocabulary(write(tmp_path, tokenizer=description), "model") == from_files


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"splitter": {"type": "Whitespace"}}, r"another kind \(Whitespace, BPE\)"),
        ({"splitter": SPLITTER | {"use_regex": False}}, "another kind"),
        ({"normalizer": {"type": "NFKC"}}, r"another kind \(NFKC"),
        ({"end_of_word_suffix": "</w>"}, "another kind"),
        ({"merges": []}, "merges that are missing"),
        ({"merges": ["a b c"]}, "do not fit its vocabulary"),
        ({"vocab": {"<|endoftext|>": 0}}, "does not put special tokens around"),
    ],
)
def test_other_bpe_tokenizers_are_refused(tmp_path, changes, message):
    with refused(message):
        load(write(tmp_path, tokenizer=describe(**changes)))


def test_a_vocabulary_saved_without_the_prefix_setting_opens(tmp_path):
    vocabulary = Vocabulary(kind="words", size=9, tokens=("the",), unknown_id=1)
    vocabulary.save(tmp_path)
    settings = json.loads((tmp_path / "vocabulary.json").read_text())
    del settings["prefix_space"]
    assert Vocabulary.load(write(tmp_path, vocabulary=settings)) == vocabulary


@pytest.mark.slow
def test_an_export_scores_as_evaluate_did(stage, tiny_flags, tiny_backbone, tmp_path):
    backbone = shutil.copytree(tiny_backbone, tmp_path / "backbone")
    config = json.loads((backbone / "config.json").read_text()) | {"model_type": "roberta"}
    write(backbone, tokenizer=describe(), config=config)
    stage("train", **tiny_flags("bert") | {"backbone": backbone}, run_dir=tmp_path / "run")
    assert Vocabulary.load(tmp_path / "run/tokens").kind == "bpe"

    lines = (tmp_path / "run/eval/dev/predictions.jsonl").read_text("utf-8").splitlines()
    records = list(map(json.loads, lines))
    model = kmatch.load(kmatch.export(tmp_path / "run", tmp_path / "export"))
    scores = model.score([(record["text_a"], record["text_b"]) for record in records])
    assert np.ptp(scores) > 1e-3
    np.testing.assert_allclose(scores, [record["score"] for record in records], atol=1e-4)
    padded = [(f" {record['text_a']}\n", f"{record['text_b']}\xa0") for record in records]
    np.testing.assert_array_equal(model.score(padded), scores)
