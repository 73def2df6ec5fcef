"""These fixtures put tiny networks in the place of the pretrained candidates."""

import pytest

from kmatch.choice import candidates
from kmatch.choice.candidates import Network
from tests.support.pairs import product_rows, write_rows


@pytest.fixture
def field(monkeypatch, tiny_backbone, tmp_path):
    """An encoder that loads, and a reranker that is neither cached nor to be had."""
    networks = (Network(str(tiny_backbone), "encoder"), Network("nobody/reranker", "reranker"))
    monkeypatch.setattr(candidates, "NETWORK_LIST", networks)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("KMATCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def products(tmp_path):
    return write_rows(tmp_path / "products.csv", product_rows(100))
