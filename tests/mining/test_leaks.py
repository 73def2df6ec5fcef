"""Mining lets no text of the dev or test split reach the training split."""

import random

import pytest


def texts(rows, *columns):
    return {row[at].lower().strip("?") for row in rows for at in columns}


def matches(rows):
    return [(a, b) for a, b, label, _ in rows if label]


@pytest.mark.parametrize("seed", range(4))
def test_no_text_of_a_later_split_is_in_an_earlier_one(mine, made_up, seed):
    pairs, generator = made_up(150, seed), random.Random(seed)
    for question, answer in made_up(60, seed + 10):
        old_question, old_answer = generator.choice(pairs)
        links = [(f"{old_question.upper()}?", answer), (question, old_answer.upper())]
        pairs.append(generator.choice([*links, (question, old_question)]))
    splits, _ = mine(pairs, test_fraction=0.2, dev_fraction=0.2)
    train, dev, test = (splits[name] for name in ("train", "dev", "test"))
    assert sorted(matches(train + dev + test)) == sorted(pairs)
    assert not texts(matches(dev + test), 0, 1) & texts(train, 0, 1)
    assert not texts(matches(test), 0, 1) & texts(dev, 0, 1)
    assert 15 < len(matches(dev)) < 70 and 15 < len(matches(test)) < 70


def test_train_is_the_same_whatever_dev_holds(mine, made_up, write):
    pairs = made_up(50)
    reworded = [
        (f"{question} please", pairs[at + 1][1]) for at, (question, _) in enumerate(pairs[:40])
    ]
    first, _ = mine(pairs, dev_file=write("dev", reworded))
    second, _ = mine(pairs, dev_file=write("dev", made_up(30, seed=1)))
    assert first["train"] == second["train"]
    assert sorted(matches(first["dev"])) == sorted(reworded)


def test_the_queries_of_the_users_own_files_are_kept_out(mine, made_up, write):
    pairs = made_up(40)
    pairs.append(("asked the other way round", pairs[0][0]))
    judged = [(pairs[2][0].upper(), "anything", 1), (pairs[3][0], "anything", 0)]
    splits, printed = mine(
        pairs,
        dev_file=write("dev", [pairs[0], pairs[1], ("reworded", pairs[9][1])]),
        test_file=write("test", [(f"{pairs[1][0]}?", "new")]),
        held_out_file=write("judged", judged, ("question", "answer", "label")),
    )
    assert sorted(matches(splits["train"])) == sorted(pairs[4:40])
    assert not texts(pairs[:4], 0, 1) & texts(splits["train"], 0, 1)
    assert texts(splits["dev"], 0) == {pairs[0][0], "reworded"}
    assert "6 (held-out query)" in printed


@pytest.mark.parametrize("seed", range(8))
def test_the_many_questions_of_a_stock_answer_stay_in_train(mine, made_up, seed):
    stock = [(question, "Please call us.") for question, _ in made_up(100, seed + 10)]
    splits, _ = mine(made_up(40, seed) + stock, dev_fraction=0.3)
    assert set(stock) <= set(matches(splits["train"]))


def test_the_seed_moves_random_negatives_and_row_order_moves_nothing(mine, made_up):
    pairs = made_up(60)
    pairs += [(question.upper(), answer.title()) for question, answer in pairs[:10]]
    first, _ = mine(pairs)
    assert mine(random.Random(0).sample(pairs, len(pairs)))[0] == first
    reseeded, _ = mine(pairs, seed=1)
    assert reseeded["train"] != first["train"]
    assert matches(reseeded["train"]) == matches(first["train"])
