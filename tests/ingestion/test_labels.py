"""The labels in a file determine its task, and unusable labels are refused."""

import pytest

from kmatch.ingestion.labels import MAX_LABELS
from tests.support.refusals import refused


def table(labels):
    rows = ([f"query {row // 3}", f"answer {row}", label] for row, label in enumerate(labels))
    return [["text_a", "text_b", "label"], *rows]


RANKING = {"task": "ranking"}


@pytest.mark.parametrize(
    ("typed", "flags", "task", "names", "positive", "stored"),
    [
        ("1|0|1.0|-0", {}, "classification", "0|1", "1", [1, 0, 1, 0]),
        (" Yes|no|YES|No", {}, "classification", "Yes|no", "Yes", [0, 1, 0, 1]),
        ("1|0|TRUE| Yes|no", {}, "classification", "0|1", "1", [1, 0, 1, 1, 0]),
        ("1|-1", {}, "classification", "-1|1", "1", [1, 0]),
        ("same|other", {"positive_label": "SAME"}, "classification", "other|same", "same", [1, 0]),
        ("b|entailment|a", {}, "classification", "a|b|entailment", "entailment", [1, 2, 0]),
        ("0|1|2", {"task": "classification"}, "classification", "0|1|2", None, [0, 1, 2]),
        ("0,5|3,250|4|−1e1", {}, "regression", "", None, [0.5, 3.25, 4, -10]),
        ("0|1", {"task": "regression"}, "regression", "", None, [0, 1]),
        ("0|3|1", RANKING, "ranking", "", None, [0, 3, 1]),
        ("Yes|no|no", RANKING, "ranking", "Yes|no", "Yes", [1, 0, 0]),
        ("2|1|1", RANKING | {"positive_label": "1"}, "ranking", "1|2", "1", [0, 1, 1]),
        ("1|-1.0|0", {"ignore_label": ("-1",)}, "classification", "0|1", "1", [1, 0]),
    ],
)
def test_what_labels_mean(typed, flags, task, names, positive, stored, read):
    data = read(table(typed.split("|")), **flags)
    summary = data.summary
    assert (summary["task"], "|".join(summary["labels"])) == (task, names)
    assert summary["positive_label"] == positive
    assert data.pairs().labels.tolist() == stored
    assert summary["label_range"] == [min(stored), max(stored)]


@pytest.mark.parametrize(
    ("typed", "flags", "message"),
    [
        ("1|1.0|yes", {}, "every training pair has the label '1'"),
        ("1|2", {}, "--positive_label"),
        ("same|other", {}, "--positive_label"),
        ("0|1", {"positive_label": "same"}, "not among the labels"),
        ("0|1|2", {}, "Pass --task"),
        ("yes|no|?", {}, r"line 4: the label '\?'.*--ignore_label"),
        ("0.5|N/A|1", {}, "line 3: the label 'N/A'"),
        ("0|1|maybe", {}, "line 4: the label 'maybe' is not a number"),
        ("0.5|inf|1", {}, "line 3: the label 'inf'"),
        ("12.5|1,234|7", {}, "line 3.*decimals or thousands"),
        ("low|high", {"task": "regression"}, "line 2: the label 'low' is not a number"),
        ("0|2|-1", RANKING, "line 4: the label '-1' is negative"),
        ("yes|no|partly", RANKING, "--positive_label"),
        ("x|||x||", {}, "the only label is 'x', and 4 rows have a blank"),
        ("5|2|1|4|1|2", RANKING, "line 4: the lowest grade is 1"),
        ("0|1|" * 4 + "11", RANKING, "line 10: the label '11' is far from"),
        ("0|1|" * 20 + "2", {}, "line 42: the label '2' looks like a typo"),
        ("0|1|" * 20 + "0.1", {}, "line 42: the label '0.1' looks like a typo"),
        ("yes|no|" * 20 + "yse", {}, "line 42: the label 'yse' looks like a typo"),
        ("|".join(f"{n / 8}" for n in range(41)) + "|35", {}, "line 43: the label '35' is far"),
    ],
)
def test_unusable_labels_stop_ingest(typed, flags, message, read):
    with refused(message):
        read(table(typed.split("|")), **flags)


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([0, 0, 1, 0, 1, 2] * 20 + [3], "ranking"),
        ([0, 1] * 20 + [2], "ranking"),
        ([0] * 190 + [1] * 5 + [10] * 5, "ranking"),
        (["yes", "no"] * 20 + ["partly"], "classification"),
    ],
)
def test_a_rare_label_can_be_meant(labels, task, read):
    assert len(set(read(table(labels), task=task).pairs().labels)) == len(set(labels))


@pytest.mark.parametrize("split", ["dev_file", "test_file"])
@pytest.mark.parametrize(
    ("task", "labels", "message"),
    [
        ("classification", "111111", "the same label"),
        ("regression", "000000", "the same label"),
        ("ranking", "111111", "both a right and a wrong"),
        ("ranking", "111000", "both a right and a wrong"),
    ],
)
def test_a_split_that_any_model_passes_is_refused(split, task, labels, message, write, ingest):
    files = {"train_file": write(table("010100")), "dev_file": write(table("100"), "dev.csv")}
    with refused(rf"flat\.csv cannot tell a good model.*{message}"):
        ingest(**files | {split: write(table(labels), "flat.csv")}, task=task)


@pytest.mark.parametrize("prefix", ["", "class "])
def test_the_number_of_classes_is_limited(prefix, read):
    with refused("limit of 1,000 classes"):
        read(table(f"{prefix}{n}" for n in range(MAX_LABELS + 1)), task="classification")


def test_a_label_that_train_lacks_stops_ingest(write, ingest):
    train, test = write(table("aabbc")), write(table("abd"), "test.csv")
    with refused(r"test\.csv, line 4: the label 'd' is not among"):
        ingest(train_file=train, dev_file=train, test_file=test)
