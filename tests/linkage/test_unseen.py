"""Unknown tokens and text past the tiny models' 64 tokens are no evidence of a duplicate."""

import pytest

import kmatch

NOTICE = "Please do not send this to the team, as it is for you and for your account only. "
OPENING = NOTICE * 6
BODY = "My card was charged twice for the order that I made last week."


def are_duplicates(model, a, b, threshold):
    return len(set(kmatch.dedupe(model, [a, b], threshold=threshold).clusters)) == 1


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("My order is 苹果", "My order is 雨伞", False),
        ("My order is 👍", "My order is 👎", False),
        ("My order is 苹果 now", "My account is 苹果 now", True),
        (OPENING + BODY, OPENING + "I cannot sign in.", False),
        (OPENING * 20 + "Approved.", OPENING * 20 + "Rejected.", False),
        (OPENING + BODY * 30, OPENING + "The kettle arrived broken. " * 30, False),
        (OPENING.replace(".", "") + BODY, OPENING.replace(".", "") + "I cannot sign in", False),
        (OPENING + BODY, OPENING, False),
        (OPENING + BODY, OPENING + BODY.replace("charged", "chraged"), True),
        (OPENING + BODY, OPENING + BODY + " Many thanks.", True),
        ("Hello Ann. " + OPENING + BODY, "Dear team. " + OPENING + BODY, True),
    ],
    ids=lambda value: str(value)[-16:],
)
def test_a_pair_that_the_model_matches_must_agree_where_it_cannot_see(
    loaded, tiny_backbone, a, b, expected
):
    assert are_duplicates(loaded(tiny_backbone), a, b, threshold=-1) == expected


def test_a_sentence_edited_past_the_cut_is_scored_alone(loaded, tiny_backbone):
    model, edited = loaded(tiny_backbone), BODY.replace("card", "account")
    [alone] = model.score([(BODY[:-1], edited[:-1])])
    assert are_duplicates(model, OPENING + BODY, OPENING + edited, alone - 1e-4)
    assert not are_duplicates(model, OPENING + BODY, OPENING + edited, (1 + alone) / 2)


def test_a_cross_encoder_sees_half_as_much_of_each_text(trained, loaded, tiny_backbone):
    a, b = (NOTICE * 2 + body for body in ("Where is it?", "How do I pay?"))
    assert are_duplicates(loaded(tiny_backbone), a, b, threshold=-1)
    cross_encoder = loaded(trained("bert"))
    assert not are_duplicates(cross_encoder, a, b, threshold=-1e6)
    assert are_duplicates(cross_encoder, a, "How do I pay?", threshold=-1e6)
