"""These fixtures provide an empty cache, the hub's tokenizer files and ingested pairs."""

import functools
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from kmatch.data.arrays import RaggedWriter
from kmatch.storage import artifacts


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KMATCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def tokenizer_folder():
    """Gives a folder with a hub model's tokenizer files, without downloading its weights."""

    @functools.cache
    def download(name):
        files = ["tokenizer*.json", "vocab.txt", "sentencepiece.bpe.model"]
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=files))

    return download


@pytest.fixture
def ingested(tmp_path):
    """Writes a data artifact from lists of text pairs, one a split."""

    def write(**splits):
        folder = tmp_path / "data"
        with artifacts.new_artifact(folder, fingerprint=artifacts.fingerprint(splits)) as draft:
            for split, pairs in splits.items():
                for side, name in enumerate(("texts_a", "texts_b")):
                    texts = [pair[side].encode() for pair in pairs]
                    with RaggedWriter(draft / split / name, np.uint8) as writer:
                        writer.append(list(b"".join(texts)), [len(text) for text in texts])
                for name in ("labels", "groups", "lines"):
                    np.save(draft / split / f"{name}.npy", np.zeros(len(pairs)))
        return folder

    return write
