"""Who is admitted, and what the log may hold."""

import logging

import pytest

from kmatch.server.access import Access
from kmatch.server.refusal import Refusal
from kmatch.settings.serve import KEY_VARIABLE, ServeSettings
from tests.support.refusals import refused
from tests.support.servers import serving


def access(**settings):
    return Access.of(ServeSettings(model=("any",), **settings))


def status_for(access, **headers):
    try:
        access.require(headers)
    except Refusal as refusal:
        return refusal.status
    return 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_another_address_needs_a_key_or_the_waiver(host, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, " ")
    with refused(f"Set {KEY_VARIABLE} .* --allow_no_key"):
        access(host=host)
    assert status_for(access(host=host, allow_no_key=True), host="models.example") == 200
    monkeypatch.setenv(KEY_VARIABLE, "secret\n")
    assert status_for(access(host=host), authorization="bearer secret") == 200
    assert status_for(access(host=host, allow_no_key=True)) == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8501"}, 200),
        ({"host": "[::1]:8501", "origin": "http://127.0.0.1:8501"}, 200),
        ({"host": "site.example:8501"}, 403),
        ({"host": "localhost:8501", "origin": "https://site.example"}, 403),
        ({"host": "localhost:8501", "origin": "null"}, 403),
        ({"host": "["}, 403),
    ],
)
def test_with_no_key_other_sites_pages_are_refused(headers, status):
    assert status_for(access(), **headers) == status


def test_a_key_guards_every_route_and_no_text_is_logged(locations, monkeypatch, caplog):
    monkeypatch.setenv(KEY_VARIABLE, "secret")
    caplog.set_level(logging.DEBUG, "kmatch")
    caplog.set_level(logging.DEBUG, "uvicorn")
    with serving(locations["classifier"]) as client:
        described = client.get("/openapi.json").json()["paths"]
        routes = [(method, path) for path, methods in described.items() for method in methods]
        for headers in ({}, {"authorization": "Bearer secre"}, {"authorization": b"\xe9"}):
            statuses = {
                path: client.request(method, path, headers=headers).status_code
                for method, path in routes
            }
            assert statuses == dict.fromkeys(described, 401) | {"/health": 200}

        def send(text):
            body = {"instances": [{"text_a": text, "text_b": text}]}
            headers = {"authorization": "Bearer secret"}
            return client.post("/v1/models/faq:predict", json=body, headers=headers)

        assert send("confidential").status_code == 200
        assert send(["confidential"]).status_code == 400
        runtime = client.service.model("faq").model.runtime
        monkeypatch.setattr(runtime, "score", lambda a, b: int(a[0]))  # Its error quotes the text.
        assert send("confidential").json() == {"error": "The server failed. See its log."}
    assert "ValueError" in caplog.text
    assert "confidential" not in caplog.text
    assert "secret" not in caplog.text
