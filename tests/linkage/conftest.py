"""These fixtures give the unlabelled rules a tiny encoder, or none, in place of the hub's."""

import pytest


@pytest.fixture
def spelling_only(monkeypatch):
    for module in ["linkage.unlabelled.sameness", "linkage.links"]:
        monkeypatch.setattr(f"kmatch.{module}.default_encoder", lambda *_: None)
