"""Token ids for real hub models equal those of Hugging Face's tokenizers library.

The portable tokenizer is held to the same ids, and to the same word ids.
"""

import csv
import gzip
import json
import os
import random
from pathlib import Path

import pytest
import tensorflow as tf
import tokenizers

from kmatch.tokenization.pretrained_vocabulary import read_vocabulary
from kmatch.tokenization.tokenizers import Tokenizer
from tests.support.tokenizing import assert_portable_agrees

pytestmark = pytest.mark.slow

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
    "sentence-transformers/all-mpnet-base-v2",
    "cross-encoder/nli-deberta-v3-xsmall",
    "ibm-granite/granite-embedding-small-english-r2",
    "ibm-granite/granite-embedding-97m-multilingual-r2",
]
HARD_TEXTS = [
    "Café naïve Ångström İstanbul ıI Tiếng Việt cafe\u0301",
    "Straße STRASSE ẞ ﬁne ǅ ΟΔΟΣ οδός Ω K",
    "花呗怎么还款？ 日本語のテキスト、ガギグ 한국어 𠀀 豈",
    "ＦＵＬＬ－ｗｉｄｔｈ １２３\u3000ﾊﾝｶｸ ½ ™ …",
    "ok 😀👍🏽 👨\u200d👩\u200d👧 ❤\ufe0f 🇫🇷 x😀y",
    "a\x00b c\x07d e\x0bf g\x0ch i\x1fj k\x7fl m\x85n o\u200bp q\xadr \ufeffs \ufffdt \ue000u",
    " tab\there\r\nline\u2028break\xa0and\u2003spaces  ",
    "مرحبًا بالعالم שָׁלוֹם नमस्ते दुनिया สวัสดีครับ Привет",
    "don't ##ing $5.00 a+b=c ^_^ `x` «q» — ¿qué? §1",
    "it's I'LL we've 's  'd ?'t 'tis x\n'm  \n\n y \t z\xa0 \xa0w 1st ²Ⅷ \x1c \u180e",
    "x|||IP_ADDRESS||| [unused7]y a"
    + " " * 51
    + "b \n  c\t  d.\n\n/e \r\nf HTTPServer 12345 DON'T",
    "AAA KKK plzzzzzzzzzzzzz 0000000000 }}} ************",
    *(letter * count for letter in "aéд" for count in (100, 101)),
    "",
    " ",
]


@pytest.fixture(scope="module", params=MODELS)
def both(request, tokenizer_folder, tmp_path_factory):
    folder = tokenizer_folder(request.param)
    file = folder / "tokenizer.json"
    if "deberta" in request.param:  # transformers strips the end again after normalizing.
        description = json.loads(file.read_bytes())
        strip = {"type": "Strip", "strip_left": False, "strip_right": True}
        description["normalizer"]["normalizers"].append(strip)
        file = tmp_path_factory.mktemp("deberta") / file.name
        file.write_text(json.dumps(description))
    oracle = tokenizers.Tokenizer.from_file(file)
    oracle.padding = oracle.truncation = None
    return Tokenizer(read_vocabulary(folder, "model"), 4096), oracle.compile()


def differing(both, texts):
    tokenizer, oracle = both
    ours = tokenizer(tf.constant(texts))[0].numpy()
    theirs = oracle.encode_batch([text.strip() for text in texts], add_special_tokens=False)
    assert_portable_agrees(tokenizer, texts)
    return [t for t, a, b in zip(texts, ours, theirs, strict=True) if list(a) != list(b.ids)]


def test_hard_texts(both):
    assert differing(both, HARD_TEXTS) == []


def test_random_mixtures_of_scripts(both):
    generator = random.Random(0)
    fragments = [word for text in HARD_TEXTS[:12] for word in text.split(" ")] + [" "] * 30
    texts = ["".join(generator.choices(fragments, k=generator.randrange(12))) for _ in range(2000)]
    assert differing(both, texts) == []


def test_special_ids_frame_a_pair(both):
    tokenizer, oracle = both
    frame = tokenizer.vocabulary
    a, b = tokenizer(tf.constant(["Who is it?", "It is me."]))[0].to_list()
    joined = [*frame.prefix, *a, *frame.suffix, *frame.separator, *b, *frame.suffix]
    assert joined == list(oracle.encode(("Who is it?", "It is me.")).ids)
    assert frame.size > max(joined)


def test_text_never_becomes_a_special_token(both):
    tokenizer, _ = both
    frame = tokenizer.vocabulary
    token_ids, _ = tokenizer(tf.constant(["[CLS] [SEP] [UNK] <s> </s> <unk>"]))
    assert not {*frame.prefix, *frame.suffix, frame.unknown_id} & {*token_ids.values.numpy()}


@pytest.fixture(scope="module")
def benchmark_texts():
    """Every distinct cell of every file of benchmark data."""
    if not (folder := os.environ.get("KMATCH_BENCHMARK_DATA")):
        pytest.skip("KMATCH_BENCHMARK_DATA is not set")
    texts = set()
    for path in Path(folder).rglob("*"):
        if path.suffix not in (".txt", ".tsv", ".csv", ".toks", ".gz"):
            continue
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rt", encoding="utf-8", newline="") as file:
            if ".jsonl" in path.suffixes:
                keys = ("sentence1", "sentence2", "text")
                rows = ([row.get(key, "") for key in keys] for row in map(json.loads, file))
            elif path.parent.name == "covid-faq":
                rows = csv.reader(file)
            else:
                rows = (line.split("\t") for line in file)
            texts.update(cell for row in rows for cell in row if not cell.isdigit())
    return sorted(texts)


def test_benchmark_texts(both, benchmark_texts):
    share = int(os.environ.get("KMATCH_ONE_TEXT_IN", 10))  # All of them take minutes.
    assert differing(both, benchmark_texts[::share]) == []
