"""Named benchmark datasets load from their published layouts, with the published counts."""

import json

import pytest

from tests.support.refusals import refused

A, B, C = "A man sings.", '"Someone" sings.', "A dog barks."


def tabs(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def nli(*labels):
    items = zip((B, C, C), labels, strict=False)
    return "".join(
        json.dumps({"gold_label": label, "sentence1": A, "sentence2": text}) + "\n"
        for text, label in items
    )


def files(pattern, content, splits=("train", "dev", "test")):
    return {pattern.format(split): content for split in splits}


SICK = files(
    "SICK_{}.txt",
    tabs(
        ("pair_ID", "sentence_A", "sentence_B", "relatedness_score", "entailment_judgment"),
        (1, A, B, 4.5, "ENTAILMENT"),
        (2, A, C, 1.2, "NEUTRAL"),
    ),
    ("train", "trial", "test_annotated"),
)
WIKIQA = tabs(
    ("QuestionID", "Question", "DocumentID", "DocumentTitle", "SentenceID", "Sentence", "Label"),
    ("Q1", A, "D1", "Song", "D1-0", B, 1),
    ("Q1", A, "D1", "Song", "D1-1", C, 0),
)
TRECQA = {
    f"{split}/{name}": content
    for split in ("train", "clean-dev", "clean-test")
    for name, content in {
        "a.toks": f"{A}\n{A}\n",
        "b.toks": f"{B}\n{C}\n",
        "sim.txt": "1\n0\n",
        "id.txt": "1.1\n1.1\n",
    }.items()
}
STSB = tabs(("news", "f", 2012, 1, 4.5, A, B), ("news", "f", 2012, 2, 0.2, A, C, "x", "y"))


@pytest.mark.parametrize(
    ("dataset", "layout", "flags", "labels"),
    [
        ("wikiqa", files("WikiQA-{}.tsv", WIKIQA), {}, (1, 0)),
        ("wikiqa", files("WikiQA-{}.txt", tabs((A, B, 1), (A, C, 0))), {}, (1, 0)),
        ("trecqa", TRECQA, {"dataset_variant": "clean-train"}, (1, 0)),
        ("sick", SICK, {}, (0, 1)),
        ("sick", SICK, {"task": "regression"}, (4.5, 1.2)),
        ("snli", files("snli_1.0_{}.jsonl", nli("entailment", "neutral", "-")), {}, (0, 1)),
        (
            "scitail",
            files("snli_format/scitail_1.0_{}.txt", nli("entailment", "neutral")),
            {},
            (0, 1),
        ),
        (
            "scitail",
            files("scitail_1.0_{}.tsv", tabs((A, B, "entails"), (A, C, "neutral"))),
            {},
            (0, 1),
        ),
        ("quora", files("{}.tsv", tabs((1, A, B, 71), (0, A, C, 72))), {}, (1, 0)),
        ("stsb", files("sts-{}.csv", STSB), {}, (4.5, 0.2)),
    ],
)
def test_published_layouts(dataset, layout, flags, labels, write, ingest, tmp_path):
    for name, content in layout.items():
        write(content, f"release/{name}")
    data = ingest(dataset=dataset, data_dir=str(tmp_path / "release"), **flags)
    for split in ("train", "dev", "test"):
        assert data.rows(split) == [(A, B, labels[0]), (A, C, labels[1])]


def test_a_missing_split_is_named(write, ingest, tmp_path):
    write(nli("entailment", "neutral"), "scitail_1.0_dev.jsonl")
    with refused(r"no train file.*scitail_1\.0_train"):
        ingest(dataset="scitail", data_dir=str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dataset", "variant", "pairs", "test_queries"),
    [
        ("wikiqa", None, [20_360, 2_733, 6_165], (633, 243)),
        ("trecqa", None, [53_417, 1_148, 1_517], (95, 89)),
        ("trecqa", "clean-train", [4_718, 1_117, 1_442], (68, 68)),
        ("sick", None, [4_500, 500, 4_927], None),
        ("stsb", None, [5_749, 1_500, 1_379], None),
        ("snli", None, [9_842, 9_824], None),
        ("quora", None, [10_000, 10_000], None),
    ],
)
def test_published_counts(dataset, variant, pairs, test_queries, benchmark_data, ingest):
    data = ingest(dataset=dataset, data_dir=str(benchmark_data), dataset_variant=variant)
    splits = data.summary["splits"]
    assert [split["pairs"] for split in splits.values()][-len(pairs) :] == pairs
    if test_queries:
        assert (splits["test"]["queries"], splits["test"]["answerable_queries"]) == test_queries


STSB_FLAGS = {"text_a_column": "6", "text_b_column": "7", "label_column": "5"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags", "pairs"),
    [
        ("wikiqa/WikiQA-test.txt", {}, 6_165),
        ("wikiqa/WikiQA-test.tsv", {}, 6_165),
        ("sick/SICK_trial.txt", {"label_column": "relatedness_score"}, 500),
        ("snli/snli_1.0_dev.jsonl.gz", {"ignore_label": ("-",)}, 9_842),
        ("scitail/scitail_1.0_dev.jsonl.gz", {}, 1_304),
        ("quora/dev.tsv", {}, 10_000),
        ("stsb/sts-test.csv", STSB_FLAGS, 1_379),
        ("afqmc/dev.txt", {}, 4_316),
        ("covid-faq/eval_question_similarity_en.csv", {}, 488),
    ],
)
def test_benchmark_files_load_as_a_users_own(name, flags, pairs, benchmark_data, ingest):
    splits = ingest(train_file=str(benchmark_data / name), **flags).summary["splits"]
    assert splits["train"]["pairs"] + splits["dev"]["pairs"] == pairs
