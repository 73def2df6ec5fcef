"""The real clients and schemathesis, run in KMATCH_CLIENTS_PYTHON against a real server."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.special

import kmatch
from kmatch.settings.serve import KEY_VARIABLE
from tests.support.servers import serving

PYTHON = os.environ.get("KMATCH_CLIENTS_PYTHON")
PAGE = Path(__file__).parents[2] / "docs/clients.md"
KEY = "secret"
# With only these variables, a client has no telemetry, proxy or account of the user's.
ENVIRONMENT = {"HAYSTACK_TELEMETRY_ENABLED": "False", "LANGSMITH_TRACING": "false"}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason="KMATCH_CLIENTS_PYTHON is not set"),
]


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)


def run_python(*arguments, folder):
    options = {"env": ENVIRONMENT | {"HOME": str(folder)}, "cwd": folder, "text": True}
    result = subprocess.run([PYTHON, "-I", *map(str, arguments)], capture_output=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_each_client_gets_the_loaded_models_order_and_scores(locations, loaded, tmp_path):
    script = Path(__file__).with_name("run_examples.py")
    with serving(f"faq={locations['reranker']}", f"encoder={locations['encoder']}") as client:
        printed = run_python(script, PAGE, client.base_url, KEY, folder=tmp_path)
    *rerankers, embedder = json.loads(printed)
    assert len(rerankers) == 4
    for result in rerankers:
        ranked = loaded(locations["reranker"]).rank(result["query"], result["texts"], top_k=2)
        assert result["best"] == [
            [each.text, pytest.approx(scipy.special.expit(each.score), abs=1e-5)] for each in ranked
        ]
    vectors = loaded(locations["encoder"]).embed(embedder["texts"])
    np.testing.assert_allclose(embedder["vectors"], vectors, atol=1e-5)


@pytest.fixture
def client(locations, sample, table, tmp_path):
    """Its server has something for every route, all named `faq`."""
    kmatch.index(sample[1], shortlist="bm25", index_dir=tmp_path / "faq")
    settings = {"candidates_file": str(table("faq.csv", answer=sample[1]))}
    with serving(locations["encoder"], index_dir=(f"{tmp_path}/faq",), **settings) as client:
        yield client


def test_schemathesis_finds_no_server_error(client, tmp_path):
    # Without a real name and version, few of its requests would get past a 404.
    config = '[parameters]\n"path.name" = "faq"\n"path.version" = 1'
    (tmp_path / "schemathesis.toml").write_text(config)
    run_python(
        *("-m", "schemathesis.cli", "run", client.base_url.join("/openapi.json")),
        "--checks=not_a_server_error,response_schema_conformance,content_type_conformance",
        *("--phases=examples,coverage,fuzzing", "--max-examples=15", "--seed=0"),
        f"--header=Authorization: Bearer {KEY}",
        folder=tmp_path,
    )
    counts = next(iter(client.service.metrics.requests.collect())).samples
    served = {each.labels["route"] for each in counts if each.labels["status"] == "200"}
    assert served == set(client.get("/openapi.json").json()["paths"]) - {"/health"}
