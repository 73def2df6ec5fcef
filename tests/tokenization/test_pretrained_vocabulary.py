"""A checkpoint's tokenizer files are read with their settings, or refused by name."""

import json
import shutil

import keras_hub
import pytest
import tensorflow as tf

from kmatch.tokenization.pretrained_vocabulary import read_vocabulary
from kmatch.tokenization.tokenizers import Tokenizer
from tests.support.refusals import refused

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
XLMR = "FacebookAI/xlm-roberta-base"
TOKENS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "Café",
    "Cafe",
    "café",
    "cafe",
    "花",
    "##花",
]


@pytest.fixture
def checkpoint(tmp_path):
    def write(tokens=TOKENS, **json_files):
        (tmp_path / "vocab.txt").write_text("\n".join(tokens) + "\n", "utf-8")
        for name, content in json_files.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(content))
        return tmp_path

    return write


def token_ids(folder, text):
    return Tokenizer(read_vocabulary(folder, "model"), 8)(tf.constant([text]))[0].to_list()[0]


@pytest.mark.parametrize(
    ("config", "token"),
    [
        ({}, "cafe"),
        ({"do_lower_case": False}, "Café"),
        ({"do_lower_case": False, "strip_accents": True}, "Cafe"),
        ({"do_lower_case": True, "strip_accents": False}, "café"),
    ],
)
def test_a_checkpoint_keeps_its_casing_and_accents(checkpoint, config, token):
    assert token_ids(checkpoint(tokenizer_config=config), "Café") == [TOKENS.index(token)]


def test_sentence_transformers_lower_casing_keeps_accents(checkpoint):
    folder = checkpoint(
        tokenizer_config={"do_lower_case": False}, sentence_bert_config={"do_lower_case": True}
    )
    assert token_ids(folder, "Café") == [TOKENS.index("café")]


def test_chinese_can_be_left_unsplit(checkpoint):
    folder = checkpoint(tokenizer_config={"tokenize_chinese_chars": False})
    assert token_ids(folder, "花花") == [TOKENS.index("花"), TOKENS.index("##花")]


def test_a_repeated_token_has_its_last_id(checkpoint):
    assert token_ids(checkpoint([*TOKENS, "", "cafe"]), "cafe") == [len(TOKENS) + 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "file", "preset_class"),
    [
        (MINILM, "vocab.txt", keras_hub.tokenizers.BertTokenizer),
        (MINILM, "vocab.txt", keras_hub.tokenizers.DistilBertTokenizer),
        (XLMR, "sentencepiece.bpe.model", keras_hub.tokenizers.XLMRobertaTokenizer),
    ],
)
def test_every_form_of_a_tokenizer_reads_alike(
    tokenizer_folder, tmp_path, model, file, preset_class
):
    folder = tokenizer_folder(model)
    expected = read_vocabulary(folder, "model")

    shutil.copy(folder / file, tmp_path)
    assert read_vocabulary(tmp_path, "model") == expected

    settings = {"lowercase": True} if model == MINILM else {}
    preset_class(str(folder / file), **settings).save_to_preset(tmp_path / "preset")
    assert read_vocabulary(tmp_path / "preset", "model") == expected


@pytest.mark.slow
def test_other_tokenizers_are_refused_by_name(tokenizer_folder):
    with refused(r"--backbone=x has a tokenizer that does not put special tokens"):
        read_vocabulary(tokenizer_folder("google-t5/t5-small"), "--backbone=x")


def test_a_vocabulary_that_needs_another_splitter_is_refused(checkpoint):
    folder = checkpoint(tokenizer_config={"tokenizer_class": "BertJapaneseTokenizer"})
    with refused("BertJapaneseTokenizer"):
        read_vocabulary(folder, "model")


@pytest.mark.slow
def test_added_tokens_are_refused(tokenizer_folder, checkpoint):
    description = json.loads((tokenizer_folder(MINILM) / "tokenizer.json").read_bytes())
    description["added_tokens"].append({"id": 30522, "content": "covid", "special": False})
    with refused("'covid'"):
        read_vocabulary(checkpoint(tokenizer=description), "model")
    (checkpoint(added_tokens={"covid": 11}) / "tokenizer.json").unlink()
    with refused("'covid'"):
        read_vocabulary(checkpoint(), "model")


def test_missing_and_damaged_files_are_named(tmp_path, checkpoint):
    with refused(r"no tokenizer\.json"):
        read_vocabulary(tmp_path, "model")
    with refused(r"damaged.*\[UNK\]"):
        read_vocabulary(checkpoint(["just", "words"]), "model")
