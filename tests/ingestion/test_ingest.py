"""Ingestion finds the user's files, stores their pairs and reports what is wrong with them."""

import collections

import pytest

from kmatch.data.pairs import LabelSchema, Pairs
from kmatch.errors import UserError
from kmatch.ingestion import ingest as ingest_module
from kmatch.ingestion.ingest import ingest_file
from kmatch.ingestion.sources import find_file_source, find_source
from kmatch.ingestion.summary import describe
from kmatch.settings.data import DataSettings, FileSettings
from kmatch.storage import artifacts
from kmatch.storage.run import Run
from tests.support.refusals import refused

PAIRS = "text_a,text_b,label\na,b,1\nc,d,0\n"


def test_the_sample_is_used_and_named_when_no_data_is_given(ingest):
    source, data = find_source(DataSettings()), ingest()
    assert source.is_sample
    assert artifacts.read_manifest(data.folder)["fingerprint"] == source.fingerprint
    assert LabelSchema.from_dict(data.summary) == LabelSchema("ranking", ("0", "1"), "1", (0, 1))
    assert list(data.summary["splits"]) == ["train", "dev"]
    assert "model-labelled" in describe(data.summary)


def test_the_sample_draws_no_warning_and_no_answer_is_right_more_often_than_another(ingest):
    """Otherwise a model learns which answers were right in train, and starts below chance."""
    data = ingest()
    assert data.summary["warnings"] == []
    for split in ("train", "dev"):
        counts = collections.Counter((answer, label) for _, answer, label in data.rows(split))
        assert len({(counts[answer, 1], counts[answer, 0]) for answer, _ in counts}) == 1


def test_the_fingerprint_follows_content_and_settings_but_not_paths(write):
    def fingerprint(content, name, **flags):
        return find_source(DataSettings(train_file=write(content, name), **flags)).fingerprint

    original = fingerprint(PAIRS, "a.csv")
    assert fingerprint(PAIRS, "elsewhere/b.csv") == original
    assert fingerprint(PAIRS + "e,f,1\n", "a.csv") != original
    assert fingerprint(PAIRS, "a.csv", dev_fraction=0.2) != original


def test_a_glob_reads_each_file_by_its_own_header(write, ingest, tmp_path):
    first = write(PAIRS, "part-1.csv")
    second = write("label\ttext_b\ttext_a\n1\tf\te\n", "part-2.tsv")
    data = ingest(train_file=str(tmp_path / "part-*"), dev_file=first)
    assert data.rows() == [("a", "b", 1), ("c", "d", 0), ("e", "f", 1)]
    assert data.summary["splits"]["train"]["files"] == {first: 2, second: 1}


def test_a_name_with_brackets_is_not_a_glob(read):
    assert len(read(PAIRS, "pairs [final].csv").rows()) == 2


@pytest.mark.parametrize(("name", "message"), [("no.csv", "matches no file"), (".", "is a folder")])
def test_a_wrong_path_names_its_flag(name, message, tmp_path):
    with refused(f"--train_file=.*{message}"):
        find_source(DataSettings(train_file=str(tmp_path / name)))


def test_group_ids_stay_as_typed_and_need_not_be_adjacent(read):
    data = read("qid,query,text,label\n7,a,b,1\n007,c,d,1\n7,a,e,0\n007,c,f,0\n")
    assert data.summary["task"] == "ranking"
    assert data.pairs().groups.tolist() == [0, 1, 0, 1]


def test_ranking_needs_several_candidates_a_query(read):
    with refused("most values of 'text_a' have one row"):
        read(PAIRS, task="ranking")


def test_the_size_of_a_group_is_limited(read, monkeypatch):
    monkeypatch.setattr(ingest_module, "MAX_GROUP_SIZE", 2)
    with refused("line 2: this query has 3 candidates"):
        read(PAIRS + "a,e,0\na,f,0\n", task="ranking")


def test_overlap_with_train_is_counted(write, ingest):
    dev = write("text_a,text_b,label\nA,b,1\nd,c,0\na,x,0\nc,y,1\nz,z,0\n", "dev.csv")
    summary = ingest(train_file=write(PAIRS), dev_file=dev).summary
    assert summary["overlaps"] == {"dev": {"pairs": 2, "texts_a": 2, "texts_b": 1}}
    assert "train also has 2 of dev's 5 pairs" in describe(summary)


class TestInputFile:
    @pytest.fixture
    def evaluate(self, read, write, tmp_path):
        flags = {"text_a_column": "Frage", "text_b_column": "Antwort", "label_column": "ok"}
        data = read("Frage,Antwort,ok\na,b,yes\nc,d,no\n", ignore_label=("?",), **flags)
        run = Run(data.folder.parent)

        def evaluate(content, **flags):
            source = find_file_source(write(content, "new.csv"), FileSettings(**flags), run)
            summary = ingest_file(source, run, tmp_path / "new")
            return Pairs.open(tmp_path / "new"), summary

        return evaluate

    def test_uses_the_runs_columns_and_labels(self, evaluate):
        pairs, summary = evaluate("ok,note,Antwort,Frage\nYES,n,b,a\n?,n,d,c\n1,n,f,e\n")
        assert (pairs.texts(0), pairs.labels.tolist()) == (("a", "b"), [1, 1])
        assert (summary["pairs"], summary["left_out"]) == (2, {"ignored label": 1})

    def test_flags_win(self, evaluate):
        pairs, _ = evaluate("Frage,Antwort,ok,new\na,b,yes,no\n", label_column="new")
        assert pairs.labels.tolist() == [0]

    def test_other_names_are_detected(self, evaluate):
        assert evaluate(PAIRS)[0].labels.tolist() == [1, 0]

    def test_a_new_label_is_refused(self, evaluate):
        with refused("line 4: the label 'maybe'"):
            evaluate(PAIRS + "e,f,maybe\n")


def test_a_failed_ingest_keeps_the_previous_data(read, write):
    data = read(PAIRS)
    source = find_source(DataSettings(train_file=write(PAIRS + "e,f,?\n")))
    with pytest.raises(UserError):
        ingest_module.ingest_pairs(source, data.folder)
    assert len(data.rows()) == 2
