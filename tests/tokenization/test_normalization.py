"""Stripping equals Python's, and case folding equals the op that tokenized stored runs."""

import random
import sys
import unicodedata

import pytest
import tensorflow as tf
import tensorflow_text as tf_text

from kmatch.tokenization.normalization import fold, strip


@pytest.fixture(scope="module")
def characters():
    return [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]


def assert_folds_as_the_op_does(texts):
    texts = tf.constant(texts, tf.string)
    assert texts[fold(texts) != tf_text.case_fold_utf8(texts)].numpy().tolist() == []


def test_folding_every_code_point(characters):
    assert_folds_as_the_op_does(characters)


def test_folding_strings_whose_characters_reorder_and_compose(characters):
    generator = random.Random(0)
    early = characters[:0x20000]
    pools = [
        [each for each in early if unicodedata.combining(each)],
        [each for each in early if unicodedata.decomposition(each)],
        [each for each in early if each.casefold() != each],
        [chr(code) for code in (*range(0x1100, 0x1200), *range(0x3131, 0x318F), 0xAC00, 0xAC01)],
        "aAeEiIjJsSαΑηΗωΩιｶﾊか ",
        "\u0300\u0301\u0307\u0308\u030c\u0313\u0323\u0342\u0344\u0345\u3099ﾞﾟ",
        "\0\xad\u034f\u200d\ufe0f\ufeff\ufffd\uffff",
    ]
    texts = [
        "".join(map(generator.choice, generator.choices(pools, k=generator.randrange(8))))
        for _ in range(50_000)
    ]
    assert_folds_as_the_op_does(texts)


@pytest.mark.parametrize("texts", [[], [""], ["ASCII"], ["\xad"], ["É", "", "A", "\xad"]])
def test_folding_batches_with_little_to_do(texts):
    assert_folds_as_the_op_does(texts)


def test_stripping_is_pythons(characters):
    texts = [f"{each}{each}a{each}b{each}" for each in characters[:0x10000]]
    assert [text.decode() for text in strip(texts).numpy()] == [text.strip() for text in texts]
