"""Swaps, overload, dropped connections and signals, against real models."""

import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
import safetensors
import safetensors.numpy

import kmatch
from kmatch.server.served import ServedModel
from kmatch.settings.serve import ServeSettings
from tests.support.refusals import refused
from tests.support.servers import metric, serving, wait_until

BODY = {"query": "reset my password", "texts": ["use the link"], "raw_scores": True}
PAIR = (BODY["query"], BODY["texts"][0])
WITHOUT_FRAMEWORKS = """
import runpy, sys
sys.modules.update(tensorflow=None, keras=None, jax=None)  # Importing one now fails.
runpy.run_module("stages", run_name="__main__")
"""


@contextlib.contextmanager
def serving_process(model, *program):
    """Yields the process of a server, and its port. `program` tells Python to run `kmatch`."""
    command = [sys.executable, *program, "serve", f"--model={model}", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout if "Listening" in line)
            yield server, int(re.search(r"http://127\.0\.0\.1:(\d+)", line)[1])
        finally:
            server.kill()


def started_request(port, body):
    """Returns a connection that has sent all of a request but its `body`."""
    connection = socket.create_connection(("127.0.0.1", port))
    head = f"POST /rerank HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
    assert b"100 Continue" in connection.recv(1000)
    return connection


@pytest.mark.slow
def test_versions_swap_under_load_and_a_damaged_one_never_serves(exported, loaded, tmp_path):
    first, second = exported(), exported("sbert", "regression")
    old, new = (pytest.approx(loaded(each).score([PAIR])[0], abs=1e-5) for each in (first, second))
    shutil.copytree(first, tmp_path / "faq/1")
    done = threading.Event()
    with serving(tmp_path / "faq", poll_seconds=0.02) as client, ThreadPoolExecutor() as pool:

        def keep_asking():
            scores = []
            while not done.wait(0.05) or not scores or scores[-1] == old:
                scores.append(client.post("/rerank", json=BODY).json()[0]["score"])
            return scores

        retired = weakref.ref(client.service.model("faq").model.runtime.module)
        askers = [pool.submit(keep_asking) for _ in range(3)]
        damaged = shutil.copytree(first, tmp_path / "damaged")
        [weights] = damaged.glob("variables/*.data-*")
        weights.write_bytes(bytes(100) + weights.read_bytes()[100:])
        damaged.rename(tmp_path / "faq/3")
        wait_until(lambda: metric(client, "kmatch_damaged_versions", model="faq") == 1)
        shutil.copytree(second, tmp_path / "faq/2")
        wait_until(lambda: metric(client, "kmatch_live_version", model="faq") == 2)
        done.set()
        for scores in (asker.result() for asker in askers):
            olds = scores.count(old)
            assert olds and scores == [old] * olds + [new] * (len(scores) - olds)
        states = client.get("/v1/models/faq").json()["model_version_status"]
        assert {each["version"]: each["state"] for each in states} == {"2": "AVAILABLE", "3": "END"}
        wait_until(lambda: retired() is None)


@pytest.mark.slow
def test_a_model_whose_scores_are_not_numbers_is_refused(trained, tmp_path):
    checkpoint = shutil.copytree(trained("bert"), tmp_path / "run") / "train/best.safetensors"
    with safetensors.safe_open(checkpoint, "numpy") as file:
        notes = file.metadata()
    weights = safetensors.numpy.load_file(checkpoint)
    weights = {name: each * float("nan") for name, each in weights.items()}
    safetensors.numpy.save_file(weights, checkpoint, notes)
    with refused("not finite"):
        ServedModel("run", str(tmp_path / "run"), ServeSettings(model=("run",)))


def test_a_full_queue_refuses_at_once_and_a_dropped_request_leaves_it(locations, monkeypatch):
    with (
        serving(locations["classifier"], max_texts=1, max_queue=2) as client,
        ThreadPoolExecutor() as pool,
    ):
        model, may_go_on = client.service.model("faq").model, threading.Event()
        score = model.runtime.score
        monkeypatch.setattr(model.runtime, "score", lambda *a: may_go_on.wait(120) and score(*a))
        accepted = pool.submit(client.post, "/rerank", json=BODY)
        wait_until(lambda: metric(client, "kmatch_queued_texts") == 1)
        with started_request(client.base_url.port, body := json.dumps(BODY).encode()) as dropped:
            dropped.sendall(body)
            wait_until(lambda: metric(client, "kmatch_queued_texts") == 2)
            busy = client.post("/rerank", json=BODY)
        wait_until(lambda: metric(client, "kmatch_queued_texts") == 1)
        may_go_on.set()
        assert accepted.result().status_code == 200
    assert (busy.status_code, busy.headers["retry-after"]) == (429, "1")
    assert busy.json()["error_type"] == "Overloaded"


@pytest.mark.slow
def test_sigterm_closes_the_port_and_finishes_the_accepted_request(exported, loaded):
    with serving_process(exported(), "-m", "stages") as (server, port):

        def is_closed():
            try:
                httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False)
            except httpx2.TransportError:
                return True

        with started_request(port, body := json.dumps(BODY).encode()) as connection:
            server.send_signal(signal.SIGTERM)
            wait_until(is_closed)
            connection.sendall(body)
            [result] = json.loads(connection.makefile().read().rpartition("\n\n")[2])
        assert server.wait() == 0
    assert result["score"] == pytest.approx(loaded(exported()).score([PAIR])[0], abs=1e-5)


def test_mistakes_in_the_flags_are_refused_before_any_model_loads(exported, monkeypatch, stage):
    model = f"--model={exported().parent}"
    monkeypatch.delattr("kmatch.inference.model.Model.load")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mistakes = {
            "--model is required": [],
            "absent does not exist": [model, "--model=absent"],
            "Both .* as 'faq'. .* --model=other=": [model, f"--model={exported()}"],
            "absent holds no index": ["--index_dir=absent"],
            "exactly one --model": [model, "--model=other", "--candidates_file=faq.csv"],
            "would never fit": [model, "--max_texts=100000"],
            "already in use": [model, f"--port={taken.getsockname()[1]}"],
        }
        for message, flags in mistakes.items():
            with pytest.raises(SystemExit, match=message):
                stage("serve", "--port=0", *flags)


@pytest.mark.slow
def test_portable_versions_are_served_and_swapped_with_no_framework(trained, tmp_path):
    runs = {"faq": trained("bert"), "next": trained("sbert", task="regression")}
    first, second = (
        kmatch.export(run, tmp_path / name, format="portable", force=True)
        for name, run in runs.items()
    )
    old, new = (pytest.approx(kmatch.load(each).score([PAIR])[0]) for each in (first, second))
    assert old != new
    with serving_process(first.parent, "-c", WITHOUT_FRAMEWORKS) as (_, port):

        def post(path, body):
            return httpx2.post(f"http://127.0.0.1:{port}{path}", json=body, trust_env=False).json()

        assert post("/rerank", BODY)[0]["score"] == old
        second = second.rename(first.with_name("2"))
        wait_until(lambda: post("/rerank", BODY)[0]["score"] == new)
        [embedded] = post("/v1/embeddings", {"input": PAIR[0]})["data"]
    assert embedded["embedding"] == pytest.approx(kmatch.load(second).embed(PAIR[:1])[0])
