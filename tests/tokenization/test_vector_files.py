"""Word-vector files are parsed once in any common layout, and damaged ones are refused."""

import contextlib
import gzip
import random

import numpy as np
import pytest

from kmatch.errors import UserError
from kmatch.tokenization import vector_files
from kmatch.tokenization.vector_files import VectorFile
from tests.support.refusals import refused

WORDS = [
    b"the",
    b". . .",
    b"at name@domain.com",
    b'"',
    b"7",
    "花".encode(),
    b"cut\xc3",
    b"\xc2\xa0",
]


@pytest.mark.parametrize("seed", range(40))
def test_any_layout_reads_back_equal(tmp_path, seed):
    choose = random.Random(seed).choice
    dim = choose([1, 2, 50])
    words = WORDS * choose([1, 1, 1, 300])
    vectors = np.random.default_rng(seed).normal(size=(len(words), dim)) * choose([1e-6, 1, 1e6])
    gap, style = choose([b" ", b"\t"]), choose([b"%.9g", b"%.8e"])
    lines = choose([[], [b"%d %d" % vectors.shape]]) + [
        gap.join([word, *(style % value for value in row)])
        for word, row in zip(words, vectors, strict=True)
    ]
    ending = choose([b"\n", b" \n", b"\r\n", b"\n\n"])
    content = choose([b"", b"\xef\xbb\xbf"]) + ending.join(lines) + choose([b"", ending])
    path = tmp_path / choose(["glove.txt", "wiki.vec.gz"])
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)

    file = VectorFile.open(path)
    assert file.words == words
    np.testing.assert_allclose(file.vectors, vectors, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", b"", "holds no vectors"),
        ("v.txt", b"0 300\n", "holds no vectors"),
        ("v.txt", b"a 1 2\nb 1\n", "line 2: expected a word and 2 finite"),
        ("v.txt", b"a 1 2\n\nb 1 nan\n", "line 3"),
        ("v.txt", b"a 1 2\nb 1 1e99\n", "line 2"),
        ("v.txt", b"2 3\na 1 2\n", "line 2: expected a word and 3"),
        ("v.txt", b"2 99999999999999999999\na b\n", "line 2"),
        ("v.csv", b"question,answer\n", "line 1"),
        ("v.bin", b"1 2\nthe \x00\x00\x80\x3f\x00\x00\x80\xbf\n", "text form"),
        ("v.gz", gzip.compress(b"a 1 2\n" * 100)[:-12], "damaged"),
        ("v.gz", b"a 1 2\n", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with refused(message):
        VectorFile.open(tmp_path / name)


def test_damage_gives_vectors_or_a_clear_error(tmp_path):
    generator = random.Random(0)
    for _ in range(200):
        content = bytearray(b"3 2\nthe 0.1 -2e3\ncat 3 4\nsat 5 6\n")
        for _ in range(generator.randrange(1, 4)):
            start = generator.randrange(len(content))
            content[start : start + generator.randrange(3)] = generator.choice(
                [b"", b" ", b"\n", b"\r", b"9", b"e", generator.randbytes(2)]
            )
        (tmp_path / "v.txt").write_bytes(content)
        with contextlib.suppress(UserError):
            file = VectorFile.open(tmp_path / "v.txt")
            assert len(file.words) == len(file.vectors)
            assert np.isfinite(file.vectors).all()


def test_a_file_is_parsed_once_until_it_changes(tmp_path, monkeypatch):
    path = tmp_path / "v.txt"
    path.write_text("a 1 2\n")
    VectorFile.open(path)
    with monkeypatch.context() as patch:
        patch.delattr(vector_files, "_parse")
        moved = path.rename(tmp_path / "moved.txt")
        assert VectorFile.open(moved).vectors.tolist() == [[1, 2]]
    moved.write_text("a 3 4.5\n")
    assert VectorFile.open(moved).vectors.tolist() == [[3, 4.5]]


def test_a_cache_that_cannot_be_made_names_the_remedy(tmp_path, cache):
    cache.write_text("a file is in the way")
    (tmp_path / "v.txt").write_text("a 1 2\n")
    with refused("KMATCH_CACHE"):
        VectorFile.open(tmp_path / "v.txt")
