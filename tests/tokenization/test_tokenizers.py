"""Every kind of tokenizer handles any bytes, truncates and runs inside a SavedModel."""

import json
import random
import subprocess
import sys
import time

import pytest
import tensorflow as tf
import tensorflow_text as tf_text

from kmatch.tokenization.byte_pairs import merging_model
from kmatch.tokenization.pretrained_vocabulary import read_vocabulary
from kmatch.tokenization.tokenizers import Tokenizer, split_words
from kmatch.tokenization.vocabulary import Vocabulary
from tests.support.text_ops import unserved_ops
from tests.support.tokenizing import assert_portable_agrees

MAX_LENGTH = 16
WORDS = Vocabulary(kind="words", size=1003, tokens=("the", "cat", "sat"), unknown_id=3)


@pytest.fixture(scope="module")
def kinds(tokenizer_folder):
    bert = read_vocabulary(tokenizer_folder("sentence-transformers/all-MiniLM-L6-v2"), "model")
    xlmr = read_vocabulary(tokenizer_folder("FacebookAI/xlm-roberta-base"), "model")
    roberta = read_vocabulary(tokenizer_folder("FacebookAI/roberta-base"), "model")
    return {each.kind: Tokenizer(each, MAX_LENGTH) for each in (WORDS, bert, xlmr, roberta)}


@pytest.fixture(scope="module")
def words():
    return Tokenizer(WORDS, MAX_LENGTH)


FROM_THE_HUB = [
    pytest.param(k, marks=pytest.mark.slow) for k in ("wordpiece", "sentencepiece", "bpe")
]


@pytest.fixture(params=["words", *FROM_THE_HUB])
def tokenizer(request, words):
    return words if request.param == "words" else request.getfixturevalue("kinds")[request.param]


def ids(tokenizer, *texts):
    token_ids, word_ids = tokenizer(tf.constant(texts, tf.string))
    assert token_ids.dtype == word_ids.dtype == tf.int32
    return token_ids.to_list(), word_ids.to_list()


def test_empty_batches_and_texts(tokenizer):
    assert ids(tokenizer) == ([], [])
    assert ids(tokenizer, "", " \t\n") == ([[], []], [[], []])


def test_outer_white_space_counts_for_nothing(tokenizer):
    for space in ("\n", "\r\n", "\xa0\u3000\x1c\x85", " " * 10_000):
        assert ids(tokenizer, f"{space}the cat{space}") == ids(tokenizer, "the cat")
        assert not tokenizer.tokenize(tf.constant([f"{space}the cat{space}"]))[2]


def test_the_portable_tokenizer_gives_the_same_ids(tokenizer):
    generator = random.Random(0)
    parts = ["the", "cat", "THE", "ＣＡＴ", "Straße", "ΟΔΟΣ", "花呗", "😀", "สวัสดี", "don't", "5€"]
    parts += [*" \t\n\x00\x85\xa0\xad\u200b\u0301\ud800,-", "[SEP]", "</s>", " sat" * 1100]
    texts = ["".join(generator.choices(parts, k=generator.randrange(24))) for _ in range(200)]
    assert_portable_agrees(tokenizer, [text.strip("\ud800") for text in texts])


def test_invalid_utf8_is_left_out(tokenizer):
    assert ids(tokenizer, b"the \xff\xfec\x80at\xe4\xbd") == ids(tokenizer, "the cat")


def test_any_bytes_give_the_same_valid_ids_alone_as_in_a_batch(tokenizer):
    generator = random.Random(0)
    parts = [bytes([byte]) for byte in range(256)] + [p.encode() for p in " ▁花é,\u0301"] * 40
    texts = [b"".join(generator.choices(parts, k=generator.randrange(20))) for _ in range(200)]
    for text, token_ids, word_ids in zip(texts, *ids(tokenizer, *texts), strict=True):
        assert ids(tokenizer, text) == ([token_ids], [word_ids])
        assert len(token_ids) == len(word_ids) <= MAX_LENGTH
        assert all(0 <= each < tokenizer.vocabulary.size for each in token_ids)
        assert all(each >= 0 for each in word_ids)


def test_truncation_keeps_the_start_and_is_reported(tokenizer):
    exact = " ".join(["the"] * MAX_LENGTH)
    token_ids, _, truncated = tokenizer.tokenize(tf.constant([exact, exact + " cat", "the"]))
    assert token_ids.to_list()[0] == token_ids.to_list()[1]
    assert truncated.numpy().tolist() == [False, True, False]


def test_huge_texts_cost_little(tokenizer):
    ids(tokenizer, "warm")
    texts = tf.constant([unit * 5_000_000 for unit in ("a", "a ", "花", "\u0301", "ﷺ")])
    start = time.process_time()
    tokenizer(texts)
    assert time.process_time() - start < 0.5


def test_word_ids_follow_words_and_not_tokens(tokenizer):
    texts = ["zqxjkv", "zqxjkw", "ᚠᚢᚦ", "ᚨᚱᚲ", "the zqxjkv, (ᚠᚢᚦ)"]
    *words, sentence = map(set, ids(tokenizer, *texts)[1])
    assert [len(word) for word in words] == [1, 1, 1, 1]
    assert len(set.union(*words)) == 4
    assert [word <= sentence for word in words] == [True, False, True, False]


def test_a_chinese_character_is_a_word(tokenizer):
    _, (character, sentence) = ids(tokenizer, "呗", "花呗吗")
    assert len(set(character)) == 1
    assert len(set(sentence)) == 3
    assert character[0] in sentence


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The CAT's ＦＵＬＬ-width Straße!", "the cat s full width strasse"),
        ("cafe\u0301\xa0Café", "café café"),
        ("花呗abc还款", "花 呗 abc 还 款"),
        ("नमस्ते दुनिया। 한국어", "नमस्ते दुनिया 한국어"),
        ("สวัสดี", "ส วั ส ดี"),
        ("$5 ok😀❤\ufe0f", "$ 5 ok 😀 ❤"),
    ],
)
def test_splitting_into_words(text, words):
    assert split_words(tf.constant([text])).to_list() == [words.encode().split()]


def test_unknown_words_are_hashed_into_the_extra_rows(words):
    [[the, dog, cat, same_dog, bird]], _ = ids(words, "The dog, cat DOG bird")
    assert (the, cat) == (0, 1)
    assert dog == same_dog != bird
    assert min(dog, bird) >= WORDS.unknown_id


def test_a_vocabulary_reloads(tokenizer, tmp_path):
    tokenizer.vocabulary.save(tmp_path)
    assert Vocabulary.load(tmp_path) == tokenizer.vocabulary


BARE_SESSION = """
import json, sys
import tensorflow as tf, tensorflow_text
served = tf.saved_model.load(sys.argv[1])
results = served.run(tf.constant(json.loads(sys.argv[2])))
print(json.dumps({kind: [part.to_list() for part in pair] for kind, pair in results.items()}))
"""


@pytest.mark.slow
def test_a_saved_model_runs_in_a_bare_session_on_served_ops(kinds, tmp_path):
    module = tf.Module()
    module.kinds = list(kinds.values())
    module.run = tf.function(
        lambda texts: {kind: tokenizer(texts) for kind, tokenizer in kinds.items()},
        input_signature=[tf.TensorSpec([None], tf.string)],
    )
    tf.saved_model.save(module, tmp_path)

    texts = ["The cat sat in the Café", "", "花呗 😀"]
    command = [sys.executable, "-c", BARE_SESSION, tmp_path, json.dumps(texts)]
    served = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert served == {kind: list(ids(tokenizer, *texts)) for kind, tokenizer in kinds.items()}

    assert unserved_ops(tmp_path) == set()


@pytest.mark.parametrize(
    ("op", "name"),
    [
        (tf_text.case_fold_utf8, "CaseFoldUTF8"),
        (tf_text.normalize_utf8, "NormalizeUTF8 NFKC"),
        (lambda texts: tf_text.normalize_utf8(texts, "NFKD"), "NormalizeUTF8 NFKD"),
    ],
)
def test_ops_that_need_unicode_data_are_found_inside_functions(op, name, tmp_path):
    module, inner = tf.Module(), tf.function(op, autograph=False)
    specs = [tf.TensorSpec([None], tf.string)]
    module.run = tf.function(lambda texts: inner(texts), input_signature=specs, autograph=False)
    tf.saved_model.save(module, tmp_path)
    assert unserved_ops(tmp_path) == {name}


@pytest.mark.parametrize("kind", ["sentencepiece", "bpe"])
def test_two_vocabularies_of_one_kind_stay_apart_in_a_saved_model(kind, tmp_path):
    module = tf.Module()
    module.tokenizers = []
    for letters in ("abc", "cba"):
        model = merging_model(["<unk>", "▁", *letters], [], unknown_id=0)
        vocabulary = Vocabulary(kind=kind, size=5, unknown_id=0, sentencepiece_model=model)
        module.tokenizers.append(Tokenizer(vocabulary, MAX_LENGTH))
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(str(tmp_path))
    found = [each.tokenize(tf.constant(["abc"]))[0].to_list() for each in loaded.tokenizers]
    assert found == [[[2, 3, 4]], [[4, 3, 2]]]
