"""A stored cut-off applies only to the model and candidates that it was chosen for."""

import json
import shutil

import pytest

import kmatch
from kmatch.inference.model import Model
from kmatch.inference.sources import RunSource, SavedModelSource
from kmatch.search.opening import open_faq
from kmatch.settings.stages import ExportSettings
from kmatch.storage import exports
from kmatch.storage.run import Run
from tests.support.refusals import refused

STALE = "chosen for other candidates"


@pytest.fixture
def model(trained, loaded, tmp_path, monkeypatch):
    """A copy of a run. Its stages share one graph, which saves tracing it for each."""
    shared, run = loaded(trained()), RunSource(shutil.copytree(trained(), tmp_path / "run"))
    copy = Model(run, dict(shared.metadata), shared.runtime)
    monkeypatch.setattr(Model, "load", lambda *_: copy)
    return copy


@pytest.fixture
def files(sample, table):
    """FAQs with the same entries. In `shared` and `reworded`, the same ones share a reply."""
    texts = sample[1]
    topics = [f"Topic {at % 7}" for at in range(len(texts))]
    return {
        "shared": table("shared.csv", answer=texts, reply=topics),
        "reworded": table("new.csv", answer=texts[::-1], reply=[f"See {t}" for t in topics[::-1]]),
        "separate": table("separate.csv", answer=texts, topic=topics, reply=range(len(texts))),
    }


def choose(model, file, **flags):
    return kmatch.evaluate(model.path, candidates_file=file, false_answer_rate=0.4, **flags)


def for_export(model, file, **flags):
    settings = ExportSettings(run_dir=str(model.path), candidates_file=str(file), **flags)
    return open_faq(model, settings).cutoff


@pytest.mark.parametrize("manifest_lists_answers", [True, False])
def test_a_cutoff_belongs_to_the_entries_that_share_answers(model, files, manifest_lists_answers):
    cutoff = choose(model, files["shared"], answer_column="2")["cutoff"]
    if not manifest_lists_answers:  # As kmatch 0.1 wrote it.
        [path] = model.path.glob("eval/faq/*/dev/manifest.json")
        manifest = json.loads(path.read_text())
        del manifest["shared_answers"], manifest["checkpoint"]
        path.write_text(json.dumps(manifest))
    assert kmatch.faq(model, files["reworded"]).cutoff == cutoff
    assert for_export(model, files["shared"], answer_column="reply") == cutoff
    with refused(STALE):
        kmatch.faq(model, files["separate"])
    for flags in [{}, {"answer_column": "reply"}]:
        with refused(STALE):
            for_export(model, files["separate"], **flags)


def test_an_exports_cutoff_belongs_to_them_too(model, files, tmp_path):
    choose(model, files["shared"], answer_column="reply")
    faq = kmatch.faq(model, files["shared"])
    served = {name: getattr(faq, name) for name in ("fingerprint", "cutoff", "shared_answers")}
    exports.write_metadata(tmp_path, model.metadata, {})
    export = Model(SavedModelSource(tmp_path), model.metadata | {"match": served}, model.runtime)
    assert kmatch.faq(export, files["reworded"]).cutoff == faq.cutoff
    with refused(STALE):
        kmatch.faq(export, files["separate"])


def test_a_cutoff_chosen_with_no_answers_holds_for_any(model, files):
    cutoff = choose(model, files["separate"])["cutoff"]
    assert for_export(model, files["shared"], answer_column="reply") == cutoff


def test_a_cutoff_belongs_to_its_precision_and_checkpoint(model, files, trained):
    cutoff = choose(model, files["shared"])["cutoff"]
    model.metadata["precision"] = "mixed_bfloat16"
    with refused(STALE):
        kmatch.faq(model, files["shared"])
    choose(model, files["shared"], answer_column="reply")
    model.metadata["precision"] = "float32"
    assert kmatch.faq(model, files["shared"]).cutoff == cutoff

    shutil.copy(Run(trained("bert")).best_checkpoint, model.source.run.best_checkpoint)
    with refused(STALE):
        kmatch.faq(model, files["shared"])


def test_a_check_changes_no_cutoff(model, files, pair_files):
    flags = {"candidates_file": files["shared"], "input_file": pair_files["ranking"]}
    assert not kmatch.evaluate(model.path, **flags, false_answer_rate=0.8)["cutoff_is_stored"]
    assert kmatch.faq(model, files["shared"]).cutoff is None

    dev = choose(model, files["shared"], answer_column="reply")
    assert kmatch.evaluate(model.path, **flags, false_answer_rate=0.8)["cutoff"] < dev["cutoff"]
    assert kmatch.faq(model, files["shared"]).cutoff == dev["cutoff"]
    unflagged = kmatch.evaluate(model.path, **flags)
    assert unflagged == kmatch.evaluate(model.path, **flags, answer_column="reply")
    assert unflagged["cutoff"] == dev["cutoff"]


def test_figures_that_every_model_would_get_are_left_out_or_refused(model, sample, table):
    file = table("faq.csv", answer=sample[1], topic=["One reply"] * len(sample[1]))
    metrics = choose(model, file, top_k=len(sample[1]))
    assert [metrics[f"{name}@{len(sample[1])}"] for name in ("recall", "hit_rate")] == [None] * 2
    with refused("any model would be perfect"):
        choose(model, file, answer_column="topic")


def test_with_no_cutoff_a_two_class_model_answers_by_its_threshold(trained, loaded, sample):
    model = loaded(trained(task="binary"))
    faq = kmatch.faq(model, sample[1][:1])
    assert faq.cutoff == model.threshold
    labels = model.outputs((query, sample[1][0]) for query in sample[0])["label"]
    assert [each.answered for each in faq.answers(sample[0])] == (labels == "yes").tolist()
    assert kmatch.faq(model, sample[1][:1], answer_all=True).cutoff is None
