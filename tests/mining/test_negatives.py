"""The mined negatives are those that plain loops choose."""

import math
import random
import re

import numpy as np
import pytest

import kmatch
from kmatch.indexes.bm25 import BM25Index


def labelled(rows, question, label):
    return {b for a, b, own, _ in rows if a == question and own == label}


def bm25(question, answers):
    documents = [answer.split() for answer in answers]
    mean = np.mean([len(document) for document in documents])
    scores = dict.fromkeys(answers, 0.0)
    for word in question.split():
        having = sum(word in document for document in documents)
        idf = math.log(1 + (len(answers) - having + 0.5) / (having + 0.5))
        for answer, document in zip(answers, documents, strict=True):
            count = document.count(word)
            scores[answer] += idf * count / (count + 1.5 * (0.25 + 0.75 * len(document) / mean))
    return scores


def test_hard_negatives_are_the_wrong_answers_that_bm25_ranks_highest(mine, made_up):
    train = mine(made_up(80), negatives=3, random_negatives=0)[0]["train"]
    right = {a: b for a, b, label, _ in train if label}
    for question, answer in right.items():
        scores = bm25(question, list(right.values()))
        del scores[answer]
        chosen = sorted(scores[b] for b in labelled(train, question, 0))
        assert chosen == pytest.approx(sorted(scores.values())[-3:], abs=1e-5)


def test_a_common_word_counts_only_where_it_weighs_most():
    answers = ["the a b c d", "the the", "the a b rare", "the a", "other"]
    found = BM25Index(answers, most_postings=2).matches(["the", "the rare", "unknown"], 5)
    assert [row.tolist() for row, _ in found] == [[1, 3], [2, 1, 3], []]


def test_random_negatives_make_up_for_hard_ones(mine):
    splits, _ = mine([(f"q{n}", f"a{n}") for n in range(40)])
    for question in {row[0] for row in splits["train"]}:
        assert len(labelled(splits["train"], question, 0)) == 6
    assert len({b for _, b, label, _ in splits["train"] if not label}) > 25


def test_likely_false_negatives_stay_out_and_are_counted(mine, write):
    question = "How do I reset the password of my account?"
    answer = "Open the settings page, choose security and press the reset button."
    pairs = [
        (question, answer),
        ("how do I RESET the password of my account", "Call us."),
        ("Locked out", answer.replace("press", "click")),
        ("Forgot it", answer.upper()),
        ("How do I reset the password of my own account?", "Ask for a link by mail."),
        ("Is there a way back in?", question.lower()),
        ("Where is my parcel?", "See the tracking page of your account."),
    ]
    flags = {"dev_file": write("dev", [("Fees?", "None.")]), "negatives": 9}
    splits, printed = mine(pairs, **flags)
    assert labelled(splits["train"], question, 1) == {answer}
    assert labelled(splits["train"], question, 0) == {pairs[-1][1]}
    assert "4 (answer of a near-identical question)" in printed
    splits, _ = mine(pairs, **flags, near_copy=1)
    assert labelled(splits["train"], question, 0) == {pairs[at][1] for at in (2, 4, 6)}


@pytest.mark.parametrize("near_copy", [0.5, 0.6, 0.8])
def test_exactly_the_likely_false_negatives_are_missing(mine, write, near_copy):
    generator = random.Random(near_copy)

    def text(letters):
        return " ".join(sorted(generator.sample(letters, generator.randint(2, 7))))

    def alike(first, second):
        first, second = set(first.split()), set(second.split())
        return len(first & second) / len(first | second) >= near_copy

    answers = [text("klmnopqrstuvwxyz") for _ in range(25)]
    pairs = {(text("abcdefghij"), generator.choice(answers)) for _ in range(60)}
    dev = write("dev", [("Fees?", "None.")])
    train = mine(pairs, dev_file=dev, negatives=30, near_copy=near_copy)[0]["train"]
    for question, _ in pairs:
        right = {b for a, b in pairs if a == question}
        likely = {b for a, b in pairs if alike(a, question) or any(alike(b, r) for r in right)}
        assert labelled(train, question, 0) == {b for _, b in pairs} - likely


def test_a_model_finds_the_nearest_answers_beyond_its_margin(mine, made_up, trained):
    pairs, run = made_up(40), trained("sbert", task="regression")
    splits, printed = mine(pairs, shortlist=run, margin=0.002, negatives=2, random_negatives=0)
    texts = [text for pair in pairs for text in pair]
    vectors = kmatch.load(run).embed(texts)
    unit = dict(zip(texts, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True))
    right = {a: b for a, b, label, _ in splits["train"] if label}
    within = 0
    for question, answer in right.items():
        scores = {b: unit[question] @ unit[b] for b in right.values() if b != answer}
        beyond = [b for b in scores if scores[b] <= unit[question] @ unit[answer] - 0.002]
        assert labelled(splits["train"], question, 0) == set(sorted(beyond, key=scores.get)[-2:])
        within += len(scores) - len(beyond)
    assert re.findall(r"(\d+) \(within the margin", printed) == [str(within)]  # None in dev.


def test_a_model_that_cannot_embed_is_refused(mine, made_up, trained):
    with pytest.raises(SystemExit, match="sbert"):
        mine(made_up(40), shortlist=trained("re2"))
