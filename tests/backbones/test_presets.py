"""keras-hub presets load and give keras-hub's outputs, with their downloads mocked."""

import fnmatch
import shutil
from unittest import mock

import huggingface_hub
import kagglehub
import keras_hub
import numpy as np
import pytest
from keras_hub import models

from kmatch.backbones import hub
from kmatch.tokenization.pretrained_vocabulary import read_vocabulary
from tests.support.models import assert_close, packed, padded, random_texts, randomize, to_numpy
from tests.support.refusals import refused

A, B = random_texts([3, 5, 1]), random_texts([4, 2, 6], seed=1)
SIZES = {"num_layers": 2, "num_heads": 2, "hidden_dim": 8, "intermediate_dim": 12}
TOKENS = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]", *"abcdefghijklmnopqrstuvwxy"]


def tiny(kind):
    backbone = randomize(kind(vocabulary_size=30, max_sequence_length=20, **SIZES))
    for weight in backbone.weights:
        if weight.path.endswith("embeddings"):
            weight.assign(weight / 200)  # So that the epsilon counts.
    return backbone


def run(model, sequences, segments=None):
    ids = padded(sequences)
    inputs = {"token_ids": ids, "padding_mask": (ids > 0).astype("int32")}
    if "segment_ids" in model.input:
        inputs["segment_ids"] = 0 * ids if segments is None else padded(segments)
    return to_numpy(model(inputs))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder, backbone = tmp_path_factory.mktemp("preset"), tiny(models.BertBackbone)
    backbone.save_to_preset(str(folder))
    keras_hub.tokenizers.BertTokenizer(TOKENS).save_to_preset(str(folder))
    return folder, backbone


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [models.BertBackbone, models.DistilBertBackbone, models.XLMRobertaBackbone]
)
def test_embeddings_equal_keras_hubs(kind, load, tmp_path):
    backbone = tiny(kind)
    backbone.save_to_preset(str(tmp_path))
    states = run(backbone, [[1, *text, 2] for text in A])
    states = states["sequence_output"] if isinstance(states, dict) else states
    means = np.stack(
        [row[: len(text) + 2].mean(axis=0) for row, text in zip(states, A, strict=True)]
    )
    matcher = load("sbert", tmp_path)
    assert_close(matcher(packed(matcher, A, B))["features_a"], means, tolerance=1e-5)


def test_bert_keeps_its_segments_and_its_pooler(bert, load):
    folder, backbone = bert
    joined = [[1, *a, 2, *b, 2] for a, b in zip(A, B, strict=True)]
    segments = [[0] * (len(a) + 2) + [1] * (len(b) + 1) for a, b in zip(A, B, strict=True)]
    matcher = load("bert", folder)
    expected = matcher.logits(run(backbone, joined, segments)["pooled_output"])
    assert_close(matcher(packed(matcher, A, B))["logits"], expected, tolerance=1e-6)


@pytest.mark.slow
def test_an_embedder_keeps_its_pooling_and_normalisation(bert, load, tmp_path):
    embedder = models.BertTextEmbedder(bert[1], pooling_mode="cls", normalize=True)
    embedder.save_to_preset(str(tmp_path), max_shard_size=2e-6)  # In gigabytes: several shards.
    matcher = load("sbert", tmp_path)
    expected = run(embedder, [[1, *text, 2] for text in A])
    assert_close(matcher(packed(matcher, A, B))["features_a"], expected, tolerance=1e-5)


@pytest.fixture(autouse=True)
def kaggle(monkeypatch):
    download = mock.Mock(side_effect=ConnectionError)
    monkeypatch.setattr(kagglehub, "model_download", download)
    return download


@pytest.fixture(autouse=True)
def model_info(monkeypatch):
    info = mock.Mock(side_effect=ConnectionError)
    monkeypatch.setattr(huggingface_hub, "model_info", info)
    return info


def test_a_preset_name_is_fetched_by_its_kaggle_handle(bert, kaggle):
    kaggle.side_effect = [str(bert[0])]
    assert hub.model_folder("bert_base_en_uncased", "backbone") == bert[0]
    assert kaggle.call_args.args[0].startswith("keras/bert/keras/bert_base_en_uncased/")


def test_a_failed_download_names_the_remedy():
    with refused(r"^--backbone: .* from Kaggle .* or pass a local folder"):
        hub.model_folder("distil_bert_base_en_uncased", "backbone")


@pytest.mark.parametrize(
    ("name", "flag", "message"),
    [
        ("gemma_2b_en", "backbone", "gemma_2b_en is a keras-hub preset of another family"),
        ("bert_base_en", "embeddings", "bert_base_en is a keras-hub preset, which only"),
        ("not_a_preset", "backbone", "not_a_preset is not cached"),
    ],
)
def test_what_cannot_be_used_is_not_fetched(kaggle, name, flag, message):
    with refused(message):
        hub.model_folder(name, flag)
    kaggle.assert_not_called()


def test_a_preset_on_the_hub_comes_with_all_that_it_needs(
    bert, load, model_info, monkeypatch, tmp_path
):
    files = [str(path.relative_to(bert[0])) for path in bert[0].rglob("*.*")]

    def snapshot_download(repository, allow_patterns, local_files_only=False, revision=None):
        assert repository == "keras/tiny"
        for file in [] if local_files_only else files:
            if any(fnmatch.fnmatch(file, pattern) for pattern in allow_patterns):
                (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(bert[0] / file, tmp_path / file)
        return tmp_path

    model_info.side_effect = [mock.Mock(siblings=[mock.Mock(rfilename=file) for file in files])]
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    folder = hub.model_folder("hf://keras/tiny", "backbone")
    vocabulary = read_vocabulary(folder, "--backbone")
    assert vocabulary.tokens == tuple(TOKENS)
    assert load("bert", "hf://keras/tiny", vocabulary).built  # Now from the cache.
