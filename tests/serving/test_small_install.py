"""With only `requirements-portable.txt`, a portable export does every job, and the rest says so."""

import csv
import os
import re
import subprocess
from pathlib import Path

import httpx2
import pytest

import kmatch

pytestmark = pytest.mark.slow

NEEDS_TENSORFLOW = "This needs TensorFlow"


@pytest.fixture(scope="module")
def start():
    """`start("-m", "stages", "predict", model=...)` returns the small install's running process."""
    if not (python := os.environ.get("KMATCH_PORTABLE_PYTHON")):
        pytest.skip("Set KMATCH_PORTABLE_PYTHON to a Python with requirements-portable.txt.")

    def start(*words, **flags):
        command = [python, *words, *(f"--{name}={value}" for name, value in flags.items())]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=Path(__file__).parents[2], **streams)

    return start


@pytest.fixture(scope="module")
def portable(trained, tmp_path_factory):
    def export(run):
        return kmatch.export(run, tmp_path_factory.mktemp("small"), format="portable", force=True)

    return export(trained("bert")), export(trained("sbert", task="regression"))


@pytest.fixture
def jobs(portable, sample, table):
    """Gives the flags of each stage that loads a model."""
    (model, encoder), (queries, answers) = portable, sample
    pairs = table("pairs.csv", question=queries[:10], answer=answers[:10])
    asked = {"model": model, "input_file": table("queries.csv", question=queries[:5])}
    documents = table("documents.csv", id=range(30), text=answers[:30])
    return {
        "predict": {"model": model, "input_file": pairs},
        "rank": asked | {"candidates_file": documents, "shortlist": encoder},
        "dedupe": {"model": model, "input_file": documents},
        "link": asked | {"candidates_file": documents, "shortlist": "bm25"},
    }


def printed_by(process, status=0):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == status, printed
    return printed


def cells_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", ["predict", "rank", "dedupe", "link"])
def test_a_stage_writes_what_a_full_install_does(start, stage, jobs, tmp_path, name):
    small, full = tmp_path / "small.csv", tmp_path / "full.csv"
    printed_by(start("-m", "stages", name, **jobs[name], output_file=small))
    stage(name, **jobs[name], output_file=full)
    assert cells_of(small) == cells_of(full) and len(cells_of(small)) > 5


def test_the_server_reranks(start, portable, sample):
    (model, _), (query, *_), texts = portable, sample[0], sample[1][:5]
    with start("-m", "stages", "serve", model=model, port=0) as server:
        try:
            url = re.search(r"http://\S+", next(s for s in server.stdout if "Listening" in s))[0]
            reply = httpx2.post(
                f"{url}/rerank", json={"query": query, "texts": texts}, trust_env=False, timeout=120
            )
        finally:
            server.terminate()
    expected = kmatch.load(model).rank(query, texts)
    assert [each["index"] for each in reply.json()] == [each.position for each in expected]


def test_what_it_lacks_is_named_in_one_line(start, jobs, trained, exported, tmp_path):
    output = {"output_file": tmp_path / "out.csv"}
    searching = {name: jobs["rank"][name] for name in ("input_file", "candidates_file")} | output
    predicting = jobs["predict"] | output
    for name, flags, message in [
        ("predict", predicting | {"model": trained("bert")}, NEEDS_TENSORFLOW),
        ("predict", predicting | {"model": exported()}, NEEDS_TENSORFLOW),
        ("predict", predicting | {"model": "hf://owner/name"}, NEEDS_TENSORFLOW),
        ("predict", predicting | {"output_file": tmp_path / "out.parquet"}, "Parquet needs"),
        ("rank", searching, f"{NEEDS_TENSORFLOW}.* pass --shortlist=bm25 or"),
        ("link", searching, f"{NEEDS_TENSORFLOW}.* a portable export as --model"),
        ("dedupe", {"input_file": searching["input_file"]} | output, NEEDS_TENSORFLOW),
        ("train", {"run_dir": tmp_path / "run"}, NEEDS_TENSORFLOW),
        ("export", {"run_dir": trained("bert"), "export_dir": tmp_path / "new"}, NEEDS_TENSORFLOW),
    ]:
        printed = printed_by(start("-m", "stages", name, **flags), status=1)
        assert re.match(f"Error: {message}", printed.splitlines()[-1]), printed
        assert "jax" not in printed
    assert not any(tmp_path.glob("out.*"))


def test_python_scores_with_no_slow_import_and_refuses_a_run(start, portable, trained):
    code = f"""
import sys, kmatch
print(kmatch.load({str(portable[0])!r}).score([("reset it", "my order")]).item())
print(sorted({{"sklearn", "scipy.sparse", "scipy.special", "faiss"}} & sys.modules.keys()))
try:
    kmatch.load({str(trained("bert"))!r})
except kmatch.UserError as error:
    print(error)
"""
    score, imported, refusal = printed_by(start("-c", code)).splitlines()
    assert float(score) == kmatch.load(portable[0]).score([("reset it", "my order")])[0]
    assert imported == "[]" and refusal.startswith(NEEDS_TENSORFLOW)
