"""The BM25 and vector indexes agree with their formulas and with bm25s."""

import math
import subprocess
import sys

import bm25s
import numpy as np
import pytest

from kmatch.indexes.bm25 import BM25Index, words
from kmatch.indexes.vectors import VectorIndex


def textbook_bm25(query, texts):
    documents = [text.split() for text in texts]
    mean_length = np.mean([len(document) for document in documents])
    scores = np.zeros(len(texts))
    for word in query.split():
        holders = sum(word in document for document in documents)
        idf = math.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
        for at, document in enumerate(documents):
            count = document.count(word)
            scores[at] += idf * count / (count + 1.5 * (0.25 + 0.75 * len(document) / mean_length))
    return scores


@pytest.mark.parametrize("seed", range(5))
def test_bm25_is_the_textbook_formula(seed):
    random = np.random.default_rng(seed)

    def sentences(count, vocabulary):
        return [" ".join(random.choice(list(vocabulary), random.integers(6))) for _ in range(count)]

    texts, queries = sentences(30, "abcdefgh"), sentences(10, "abcdefghxyz")
    index, expected = BM25Index(texts), np.array([textbook_bm25(q, texts) for q in queries])
    found = index.search(queries, 7)
    np.testing.assert_allclose(found.scores, -np.sort(-expected)[:, :7], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(expected, found.positions, 1), found.scores, 1e-5)
    rows, columns = random.integers(10, size=40), random.integers(30, size=40)
    scores = index.pair_scores([queries[row] for row in rows], columns)
    np.testing.assert_allclose(scores, expected[rows, columns], atol=1e-5)


def test_bm25_scores_are_those_of_bm25s():
    texts = ["a b b c", "a", "c d e f a a a", "g", "b d"]
    oracle = bm25s.BM25()
    oracle.index([text.split() for text in texts], show_progress=False)
    for query in ["a", "b b d", "g a c"]:
        [positions], [scores] = BM25Index(texts).search([query], len(texts))
        np.testing.assert_allclose(scores, oracle.get_scores(query.split())[positions], rtol=1e-6)


def test_limited_postings_bound_the_texts_that_a_query_touches():
    texts = [f"the title{number}" for number in range(500)]
    for own, (positions, _) in enumerate(BM25Index(texts, most_postings=3).matches(texts, 500)):
        assert positions[0] == own
        assert len(positions) <= 4


def test_equal_scores_keep_their_order():
    found = BM25Index(["b", "a", "c", "a", "d"]).search(["a", "", "unknown"], 4)
    assert found.positions.tolist() == [[1, 3, 0, 2], [0, 1, 2, 3], [0, 1, 2, 3]]


def test_words():
    assert words("Ｒe\u00adset my PASS-word, Straße!") == ["reset", "my", "pass", "word", "strasse"]
    assert words("花呗ATM怎么还？") == ["花", "呗", "atm", "怎", "么", "还"]


def test_chinese():
    index = BM25Index(["借呗的利息是多少", "花呗怎么还款", "如何修改密码"])
    assert index.search(["密码怎么修改", "花呗还款方式"], 1).positions.tolist() == [[2], [1]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("texts", [[], ["?", ""], ["a"]])
def test_k_is_capped_at_the_number_of_texts(texts):
    vectors = np.ones((len(texts), 3))
    for found in (BM25Index(texts).search(["a"], 5), VectorIndex(vectors).search(np.eye(1, 3), 5)):
        assert sorted(found.positions[0]) == list(range(len(texts)))
        assert np.isfinite(found.scores).all()


@pytest.mark.parametrize(("most_exact", "least_recall"), [(1000, 1), (10, 0.95)])
def test_vectors_are_found_by_cosine(monkeypatch, most_exact, least_recall):
    monkeypatch.setattr("kmatch.indexes.vectors.MOST_EXACT_VECTORS", most_exact)
    random = np.random.default_rng(0)
    vectors, queries = random.normal(size=(500, 8)), random.normal(size=(40, 8))
    cosines = queries @ vectors.T / np.outer(*(np.hypot.reduce(v, 1) for v in (queries, vectors)))
    index = VectorIndex(vectors)
    found = index.search(queries, 10)
    np.testing.assert_allclose(np.take_along_axis(cosines, found.positions, 1), found.scores, 1e-5)
    assert (found.scores >= np.sort(cosines)[:, -10, None] - 1e-5).mean() >= least_recall
    assert (np.sort(index.search(queries, 500).positions) == np.arange(500)).all()


def test_needs_no_tensorflow():
    code = (
        "import sys; from kmatch.indexes.bm25 import BM25Index; BM25Index(['a']); "
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
