"""A model's name leads to a local folder, the Hugging Face cache or a clear error."""

import json
import shutil
from unittest import mock

import huggingface_hub
import pytest

import kmatch
from kmatch.backbones import hub
from tests.support.refusals import refused

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def minilm():
    return hub.model_folder(MINILM, "backbone")


@pytest.fixture
def requests(monkeypatch):
    """Cuts the network, and lists the models that were asked for."""
    asked = []

    def fail(name, **_):
        asked.append(name)
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "model_info", fail)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return asked


def test_a_local_folder_is_taken_as_it_is(tmp_path):
    assert hub.model_folder(str(tmp_path), "backbone") == tmp_path


@pytest.mark.slow
def test_a_model_comes_with_its_pooling_settings(minilm):
    for name in ("model.safetensors", "tokenizer.json", "modules.json", "1_Pooling/config.json"):
        assert (minilm / name).exists()


@pytest.mark.slow
def test_a_cached_model_asks_nothing_of_the_network(minilm, requests):
    assert hub.model_folder(f"hf://{MINILM}", "backbone") == minilm
    assert requests == []


@pytest.mark.slow
def test_a_revision_is_found_after_the_cache_has_moved_on(minilm, requests, tmp_path, monkeypatch):
    assert hub.revision_of(MINILM) == minilm.name
    repository, newer = tmp_path / minilm.parent.parent.name, "f" * 40
    for revision in (minilm.name, newer):
        (repository / "snapshots" / revision).mkdir(parents=True)
        (repository / "snapshots" / revision / "model.safetensors").touch()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(newer)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    assert hub.revision_of(MINILM) == newer
    pinned = hub.at_revision(MINILM, minilm.name)
    assert hub.model_folder(pinned, "backbone").name == minilm.name


@pytest.mark.slow
def test_a_model_that_another_library_cached_is_completed_or_used_as_it_is(
    minilm, requests, tmp_path, monkeypatch
):
    repository = tmp_path / minilm.parent.parent.name
    shutil.copytree(minilm.parent.parent / "refs", repository / "refs")
    snapshot = repository / "snapshots" / minilm.name
    snapshot.mkdir(parents=True)
    (snapshot / "model.safetensors").touch()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    assert hub.model_folder(MINILM, "backbone") == snapshot
    assert requests == [MINILM]


def test_no_network_and_no_cache_names_the_remedies(requests):
    with refused(r"local folder, a word-vector file or --embeddings=random"):
        hub.model_folder("someone/uncached", "embeddings")
    with refused(r"^--backbone: .* local folder\.$"):
        hub.model_folder("someone/uncached", "backbone")


@pytest.mark.parametrize(
    "name", ["glove.txt", "data/wiki.vec", "./model", "/no/model", "a/b/c", ""]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(requests, name):
    with refused(r"--embeddings: .* does not exist"):
        hub.model_folder(name, "embeddings")
    assert requests == []


def test_an_unknown_model_is_named(requests, monkeypatch):
    response = mock.MagicMock(status_code=404)
    missing = huggingface_hub.errors.RepositoryNotFoundError("Not found", response=response)
    monkeypatch.setattr(huggingface_hub, "model_info", mock.Mock(side_effect=missing))
    with refused("--backbone: someone/typo is neither a local path nor"):
        hub.model_folder("someone/typo", "backbone")


@pytest.mark.parametrize("stage_of_refusal", ["config", "tokenizer"])
def test_a_model_is_refused_before_its_weights_download(
    monkeypatch, tiny_backbone, tmp_path, stage_of_refusal
):
    settings = json.loads((tiny_backbone / "config.json").read_text())
    model_type = "t5" if stage_of_refusal == "config" else "bert"
    (tmp_path / "config.json").write_text(json.dumps(settings | {"model_type": model_type}))
    info = mock.Mock(siblings=[mock.Mock(rfilename="model.safetensors")])
    download = mock.Mock(return_value=tmp_path)
    monkeypatch.setattr(huggingface_hub, "model_info", mock.Mock(return_value=info))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    with refused("the t5 architecture" if stage_of_refusal == "config" else "no tokenizer.json"):
        kmatch.load("hf://someone/model")
    patterns = [name for call in download.call_args_list for name in call.kwargs["allow_patterns"]]
    assert "config.json" in patterns and not any("safetensors" in name for name in patterns)


def test_a_model_with_only_pickled_weights_is_refused(requests, monkeypatch):
    info = mock.Mock(siblings=[mock.Mock(rfilename="pytorch_model.bin")])
    monkeypatch.setattr(huggingface_hub, "model_info", mock.Mock(return_value=info))
    with refused(r"has no model\.safetensors"):
        hub.model_folder("someone/pickled", "backbone")
