"""An FAQ alone is enough to train on, and its run and export answer with no other file."""

import shutil

import numpy as np
import pandas as pd
import pytest

import kmatch
from kmatch.inference.tensorflow_runtime import as_tensor
from kmatch.mining.lists import FAQLists
from kmatch.search import trials
from kmatch.search.pooling import gist
from kmatch.search.questions import QuestionsFile
from kmatch.settings.data import FileSettings
from kmatch.storage import results
from kmatch.storage.run import Run
from tests.support.refusals import refused
from tests.support.word_model import filler, unit_vector

ANSWERS = [f"topic_{letter}" for letter in "abcdefghijkl"]
ENTRIES = [
    (f"{filler(2, at)} {filler(3, (at + 1) * 100 + n)}", answer)
    for at, answer in enumerate(ANSWERS)
    for n in range(3)
]
FRAME = pd.DataFrame(ENTRIES, columns=["question", "intent"])


def expected_scores(query, entries):
    """Returns each answer's score, by the formula of the reference page."""
    scores = {}
    for answer in {answer for _, answer in entries}:
        own = np.array([unit_vector(text) for text, other in entries if other == answer])
        mean = own.sum(axis=0) + 0.5 * unit_vector(answer.replace("_", " "))
        nearest, pooled = (own @ unit_vector(query)).max(), mean @ unit_vector(query)
        scores[answer] = max(0.2 * nearest + 0.8 * pooled / np.linalg.norm(mean), nearest - 0.2)
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def test_rank_lists_each_answer_once_and_scores_it_from_all_its_questions(
    stage, default_encoder, table, tmp_path
):
    query, output = filler(4, 3), tmp_path / "answers.csv"
    files = {"input_file": table("q.csv", query=[query]), "output_file": output}
    stage("rank", **files, candidates_file=table("faq.csv", **FRAME), top_k=20)
    ranked, expected = pd.read_csv(output), expected_scores(query, ENTRIES)
    assert ranked.intent.tolist() == list(expected)
    assert ranked.score.tolist() == pytest.approx(list(expected.values()), abs=1e-5)
    in_python = kmatch.faq(candidates=FRAME, top_k=20).answer(query).candidates
    assert [each.position for each in in_python] == ranked.candidate_row.tolist()


def test_an_faq_tests_itself_without_the_question_that_is_asked(default_encoder):
    entries = [*ENTRIES, ("a lone question", "topic_z")]
    faq = kmatch.faq(candidates=pd.DataFrame(entries, columns=["question", "answer"]))
    learned = {text for at, (text, _) in enumerate(ENTRIES) if at % 3}
    *records, lone = sorted(trials.ask_own_questions(faq, learned), key=lambda r: r["kind"])[::-1]
    assert (lone["kind"], len(records)) == ("alone", len(ANSWERS))
    rest = [each for each in entries if each[0] in learned] + entries[-1:]
    for record in records:
        scores, answer = expected_scores(record["query"], rest), dict(entries)[record["query"]]
        assert record["score"] == pytest.approx(max(scores.values()), abs=1e-5)
        assert (record["rank_of_right"] == 1) == (next(iter(scores)) == answer)
        del scores[answer]
        assert record["best_wrong_score"] == pytest.approx(max(scores.values()), abs=1e-5)


def test_merged_cells_are_refused_with_no_training_too(default_encoder):
    with refused("24 questions in candidates have no answer"):
        kmatch.faq(candidates=FRAME.assign(intent=FRAME.intent.mask(FRAME.intent.duplicated())))


def test_training_lists_hold_nothing_of_dev_and_label_by_the_answer():
    lists, answers = FAQLists(ENTRIES, [], gist), dict(ENTRIES)
    assert (lists.train, lists.dev) == ((same := FAQLists(ENTRIES[::-1], [], gist)).train, same.dev)
    trained = {text for query, grades in lists.train for text in (query, *grades)}
    assert len(lists.dev) == len(ANSWERS) and trained.isdisjoint(query for query, _ in lists.dev)
    for query, grades in lists.train + lists.dev:
        for text, grade in grades.items():
            assert grade == (answers.get(text, text.replace(" ", "_")) == answers[query])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,Frage,Antwort\n1,How?,x\n2,Why?,x\n3,Who?,y\n"),
        ("a.csv", "label,text\nx,How?\nx,Why?\ny,Who?\n"),
        ("a.tsv", "row\ttheme\tasked\n0\tx\tHow?\n1\tx\tWhy?\n2\ty\tWho?\n"),
        ("a.csv", "Question 1,Question 2,Answer\nHow?,Why?,x\nWho?,,y\n"),
        ("a.csv", 'question,answer\n"How?\nWhy?",x\nWho?,y\n'),
        ("a.json", '[{"intent":"x","examples":["How?","Why?"]},{"intent":"y","examples":"Who?"}]'),
    ],
)
def test_the_columns_are_found_with_no_flag(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    questions = QuestionsFile(tmp_path / name, FileSettings()).questions
    assert questions == [("How?", "x"), ("Why?", "x"), ("Who?", "y")]


@pytest.mark.parametrize(
    ("answers", "flags", "message"),
    [
        ("xxx", {}, "two different answers"),
        (["x", "", "y"], {}, "Repeat the answer"),
        ("xxy", {"label_column": "answer"}, "only to labelled pairs"),
        ("xxy", {"qrels_file": "a"}, "not both"),
    ],
)
def test_mistakes(table, answers, flags, message):
    with refused(message):
        kmatch.train(
            faq_file=table("faq.csv", question=["A?", "B?", "C?"], answer=answers), **flags
        )


@pytest.mark.slow
def test_from_the_file_to_an_export(stage, tiny_backbone, table, tmp_path):
    run, others = Run(tmp_path / "run"), [filler(6, 5000 + at) for at in range(19)]
    file = table("faq.csv", **FRAME, note=["private"] * len(FRAME))
    printed = stage("train", faq_file=file, backbone=tiny_backbone, epochs=1, run_dir=run.root)
    assert "right entries are withheld" in printed and run.training_summary["steps"] > 0
    queries = [filler(4, at) for at in range(len(ANSWERS))]
    labelled = table("test.csv", question=queries + others, intent=ANSWERS + [""] * len(others))
    with pytest.raises(SystemExit, match="labelled pairs"):
        stage("rank", model=run.root, input_file=labelled, output_file=file)
    file.unlink()

    dev = kmatch.evaluate(run.root, unanswerable_file=table("other.csv", question=others))
    files = {"input_file": labelled, "output_file": tmp_path / "ranked.csv"}
    stage("rank", model=run.root, **files, top_k=1)
    ranked, test = pd.read_csv(files["output_file"]), kmatch.evaluate(run.root, input_file=labelled)
    assert dev["cutoff_set_on"] == "unanswerable"
    assert dev["cutoff"] == pytest.approx(sorted(ranked.score[12:])[-1] + 1e-4, abs=1e-5)
    assert test["false_answer_rate"] == ranked.answered[12:].mean() == 0
    assert test["answered_rightly"] == (ranked.intent == ranked.candidate_intent).sum() / 12
    assert test["queries_in_dev"] == len(others)
    assert len(results.faq_evaluations(run)) == 2
    stage("report", run_dir=run.root)
    assert "Answers at each cut-off" in run.report.read_text()

    version = kmatch.export(run.root, tmp_path / "export", top_k=2)
    shutil.rmtree(run.root)
    assert not any(b"private" in path.read_bytes() for path in version.rglob("*.jsonl"))
    faq = kmatch.faq(version)
    answers = faq.answers(asked := [*queries, *others, "สวัสดี"])
    served = faq.model.runtime.signatures["match"](query=as_tensor(asked))
    assert served["answered"].numpy().tolist() == [*ranked.answered, False]
    assert [each.answered for each in answers] == [*ranked.answered, False]
    scores = [[each.score for each in own] for _, own in answers]
    np.testing.assert_allclose(served["scores"], scores, atol=1e-5)
    np.testing.assert_allclose(served["scores"][:-1, 0], ranked.score, atol=1e-5)
    replies = [[faq.replies[each.position].encode() for each in own] for _, own in answers]
    assert served["answers"].numpy().tolist() == replies
